from pricing.inputs.schema import Section


class ForecastConfig(Section):
    pass
