"""Where skill is lost: one schedule, traded again under conditions that grow more real."""

from plugfolio.arrays import Floats
from plugfolio.engine.core.context import TradingContext
from plugfolio.engine.core.ledger import equity_of
from plugfolio.engine.core.schedule import Schedule


def ladder(free: TradingContext, schedule: Schedule) -> dict[str, Floats]:
    """The equity after each step before costs. A step adds the drag that it is named for."""
    steps = {
        "forecast": free.without_rules(instant=True),
        "delay": free.without_rules(),
        "rules": free,
    }
    return {step: equity_of(context, schedule) for step, context in steps.items()}
