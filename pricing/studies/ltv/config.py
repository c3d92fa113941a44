from pricing.inputs.schema import Section


class LtvConfig(Section):
    pass
