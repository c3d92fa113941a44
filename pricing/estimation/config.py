from pricing.history.config import HistoryConfig


class FitConfig(HistoryConfig):
    pass
