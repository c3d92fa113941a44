from typing import Annotated, Literal

from pydantic import Field

from pricing.inputs.numbers import Share
from pricing.inputs.schema import Section

Hours = Annotated[float, Field(gt=0, le=24 * 366)]
BrokerName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,50}$")]


class BrokerConfig(Section):
    url_variable: str = Field("PRICING_BROKER_URL", pattern=r"^\w+$")
    """The environment variable that holds the broker's amqp:// or amqps:// address, with its credentials."""
    ca_file: str | None = None
    """For amqps://, the certificate to trust in place of the system's."""
    orders: BrokerName = "pricing.orders"
    """The exchange that takes orders, and its queue. Dead letters go to the queue of this name plus `.dead`."""
    alerts: BrokerName = "pricing.alerts"
    """The exchange for alerts. Each account's go to the queue of this name plus `.ACCOUNT`."""
    max_message_bytes: int = Field(262_144, ge=256, le=2**24)
    """A larger message is a dead letter."""
    settle_seconds: float = Field(5, ge=0, le=300)
    """Scoring waits this long after a backlog or a run of old orders, so that half a history is never judged."""


class AlertsConfig(Section):
    to: Literal["file", "broker"] = "file"
    """Where alerts are sent."""
    folder: str = "alerts"
    """Where each account's file of alerts is, relative to the config."""
    threshold: Share | None = None
    """Alert on an overdue customer whose `lapse` passes this. Default: `churn.bands.moderate`. 0 alerts on everyone."""
    backlog: Literal["hold", "send"] = "hold"
    """What becomes of alerts on those already over the threshold when first scored, who may have left years ago."""
    cooldown_days: int = Field(30, ge=0, le=3660)
    """The least time between two alerts on one customer."""
    holdout: Share = 0.0
    """The share of customers whose alerts are recorded but not sent, to measure the campaign against."""


class ServiceConfig(Section):
    store: str = "store"
    """The store's folder, relative to the config."""
    key_file: str = "service.key"
    """The secret key, relative to the config and outside the store."""
    rescore_hours: Hours = 24
    """How often the model is fitted again and everyone is scored."""
    rescore_hours_by_account: dict[str, Hours] = Field(default_factory=dict)
    """Where an account needs another interval."""
    quiet_days: int = Field(7, ge=0, le=3660)
    """An account's clock stops after this long without an order, or sooner if that is far below its usual volume."""
    keep_scores_days: int | None = Field(None, ge=1)
    """Delete scores older than this. Default: keep them all."""
    broker: BrokerConfig = Field(default_factory=BrokerConfig)
    alerts: AlertsConfig = Field(default_factory=AlertsConfig)
