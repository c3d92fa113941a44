from pricing.inputs.schema import Section


class ChurnConfig(Section):
    pass
