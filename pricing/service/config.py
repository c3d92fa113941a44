from pricing.inputs.schema import Section


class ServiceConfig(Section):
    pass
