"""`RiskModel`: the plugin that tells an allocator how symbols move together."""

from typing import Annotated, Any, Protocol

from pydantic import PlainValidator, ValidationInfo

from plugfolio.arrays import Floats
from plugfolio.data.market import Market
from plugfolio.host.registry import Registry
from plugfolio.plugins.plugin import locate
from plugfolio.plugins.settings import checked_settings


class RiskModel(Protocol):
    def estimate(self, history: Market) -> tuple[Floats, Floats]:
        """Loadings of shape (symbols, factors), and each symbol's own variance, for one bar.

        The covariance of returns is `loadings @ loadings.T + diag(variances)`. NaN is unknown.
        """


def _built(choice: Any, info: ValidationInfo) -> RiskModel | None:
    if choice is None:
        return None
    registry: Any = (info.context or {}).get("registry")
    if registry is None and isinstance(choice, str | dict):
        registry = Registry()
    name, model, settings = locate("risk model", choice, registry)
    if isinstance(model, type):
        model = model(**checked_settings(name, model, settings or {}))
    if not callable(getattr(model, "estimate", None)):
        raise ValueError("a risk model needs the method estimate(history)")
    return model


# The type of a setting that takes a risk model's name, `{"use": name, ...}`, class or object.
RiskChoice = Annotated[Any, PlainValidator(_built)]
