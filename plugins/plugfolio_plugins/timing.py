"""Lines up a forecast of future closes with the span that the label covers."""

import plugfolio


def bars_to_fill(target: plugfolio.Target) -> int:
    """How many close-to-close moves go by between a decision and its fill.

    The next open stands in for today's close.
    """
    return 0 if target.fill == "open" else 1
