from pricing.inputs.schema import Section


class CounterfactualConfig(Section):
    pass
