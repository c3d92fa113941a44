from pricing.inputs.schema import Section


class HistoryConfig(Section):
    pass
