"""Finds a model that reads price levels which a vendor has restated for later splits."""

from collections.abc import Callable

import numpy as np

from plugfolio.arrays import Floats, Ints
from plugfolio.data.market import Market
from plugfolio.walkforward.audit import AuditResult
from plugfolio.walkforward.tampering import rescaled

# Powers of two, by which prices are multiplied with no rounding.
_SPLITS = np.array([8, 1 / 4, 2, 1 / 16, 32, 1 / 2, 4, 1 / 8])
_NO_SPLIT = 1 + 2**-30
# Shares of the output's spread, or of its cells, by which it must change.
_LEAST_CHANGE = 0.02
_NOISE_MARGIN = 4
_SYMBOLS_TO_TRY = 30
_BARS_TO_TRY = 40


def trial_window(scores: Floats, refit: int, thorough: bool) -> tuple[int, int, Ints | None]:
    """The rows to forecast again, from the first that has a score, and the columns to keep."""
    start = int(np.isfinite(scores).any(axis=1).argmax())
    stop = min(start + (refit if thorough else min(refit, _BARS_TO_TRY)), len(scores))
    scored = np.flatnonzero(np.isfinite(scores[start:stop]).any(axis=0))
    return start, stop, None if thorough else scored[:: 1 + len(scored) // _SYMBOLS_TO_TRY]


def is_free_of_levels(market: Market, output_on: Callable[[Market], Floats]) -> bool:
    """Whether the output is the same, to rounding, on prices that are restated for other splits."""
    restated = rescaled(market, np.resize(_SPLITS, len(market.symbols)))
    return bool(np.allclose(output_on(market), output_on(restated), 1e-4, 1e-6, equal_nan=True))


def probe_levels(
    market: Market,
    who: str,
    output_on: Callable[[Market], Floats | None],
    least_change: float = _LEAST_CHANGE,
) -> AuditResult:
    """Restate each symbol for a split yet to come, and see whether the output changes."""
    if (plain := output_on(market)) is None:
        return AuditResult()

    def change(factors: Floats) -> float:
        output = output_on(rescaled(market, np.resize(factors, len(market.symbols))))
        return 0 if output is None else _change(plain, output)

    found = change(_SPLITS)
    if found < least_change or found < _NOISE_MARGIN * change(np.array([_NO_SPLIT])):
        return AuditResult(probes=1)
    text = (
        f"Look-ahead in the {who}: its output changes by {found:.0%} when prices are restated for "
        "other splits, and these prices were restated for later splits or dividends, so a low "
        "price foretells a rise. Use returns and ratios, or give the prices as they traded."
    )
    return AuditResult(doubts={who: text}, on_levels=True)


def _change(plain: Floats, other: Floats) -> float:
    """The share of its cells that come or go, or its mean move as a share of its spread."""
    known, known_too = np.isfinite(plain), np.isfinite(other)
    gaps = (known != known_too).sum() / max((known | known_too).sum(), 1)
    if not (both := known & known_too).any():
        return float(gaps)
    spread = np.abs(plain[both] - plain[both].mean()).mean() or np.abs(plain[both]).mean() or 1
    return float(max(gaps, np.abs(other[both] - plain[both]).mean() / spread))
