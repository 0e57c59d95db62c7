"""The `alpha158` features of Qlib (Yang, Liu, Zhou, Bian and Liu, 2020, arXiv:2009.11189)."""

from collections.abc import Sequence

import plugfolio

from .bars import WindowBars

_RANGE = "($high - $low + 1e-12)"
_OF_ONE_BAR = {
    "KMID": "($close - $open) / $open",
    "KLEN": "($high - $low) / $open",
    "KMID2": f"($close - $open) / {_RANGE}",
    "KUP": "($high - Greater($open, $close)) / $open",
    "KUP2": f"($high - Greater($open, $close)) / {_RANGE}",
    "KLOW": "(Less($open, $close) - $low) / $open",
    "KLOW2": f"(Less($open, $close) - $low) / {_RANGE}",
    "KSFT": "(2 * $close - $high - $low) / $open",
    "KSFT2": f"(2 * $close - $high - $low) / {_RANGE}",
    **{f"{price.upper()}0": f"${price} / $close" for price in ("open", "high", "low", "vwap")},
}
_UP_DAYS = "Mean($close > Ref($close, 1), {n})"
_DOWN_DAYS = "Mean($close < Ref($close, 1), {n})"
_WEIGHTED_MOVE = "Abs($close / Ref($close, 1) - 1) * $volume"


def _shares_of_change(prefix: str, field: str) -> dict[str, str]:
    """Rises, falls and their difference, each over all of the change in `field`."""
    rises = f"Sum(Greater(Delta({field}, 1), 0), {{n}})"
    falls = f"Sum(Greater(-Delta({field}, 1), 0), {{n}})"
    both = f"({rises} + {falls} + 1e-12)"
    return {
        f"{prefix}P": f"{rises} / {both}",
        f"{prefix}N": f"{falls} / {both}",
        f"{prefix}D": f"({rises} - {falls}) / {both}",
    }


_OF_N_BARS = {
    "ROC": "Ref($close, {n}) / $close",
    "MA": "Mean($close, {n}) / $close",
    "STD": "Std($close, {n}) / $close",
    "BETA": "Slope($close, {n}) / $close",
    "RSQR": "Rsquare($close, {n})",
    "RESI": "Resi($close, {n}) / $close",
    "MAX": "Max($high, {n}) / $close",
    "MIN": "Min($low, {n}) / $close",
    "QTLU": "Quantile($close, {n}, 0.8) / $close",
    "QTLD": "Quantile($close, {n}, 0.2) / $close",
    "RANK": "Rank($close, {n})",
    "RSV": "($close - Min($low, {n})) / (Max($high, {n}) - Min($low, {n}) + 1e-12)",
    "IMAX": "IdxMax($high, {n}) / {n}",
    "IMIN": "IdxMin($low, {n}) / {n}",
    "IMXD": "(IdxMax($high, {n}) - IdxMin($low, {n})) / {n}",
    "CORR": "Corr($close, Log($volume + 1), {n})",
    "CORD": "Corr($close / Ref($close, 1), Log($volume / Ref($volume, 1) + 1), {n})",
    "CNTP": _UP_DAYS,
    "CNTN": _DOWN_DAYS,
    "CNTD": f"{_UP_DAYS} - {_DOWN_DAYS}",
    **_shares_of_change("SUM", "$close"),
    "VMA": "Mean($volume, {n}) / ($volume + 1e-12)",
    "VSTD": "Std($volume, {n}) / ($volume + 1e-12)",
    "WVMA": f"Std({_WEIGHTED_MOVE}, {{n}}) / (Mean({_WEIGHTED_MOVE}, {{n}}) + 1e-12)",
    **_shares_of_change("VSUM", "$volume"),
}


@plugfolio.checked
class Alpha158(plugfolio.FormulaSet):
    """Nine shapes of the bar, four prices over the close, and 29 families at each of `windows`.

    A feature whose columns the market lacks is left out. `only` picks some by name.
    """

    optional = True

    def __init__(
        self, windows: Sequence[WindowBars] = (5, 10, 20, 30, 60), only: Sequence[str] | None = None
    ) -> None:
        families = {
            f"{family}{n}": text.format(n=n) for family, text in _OF_N_BARS.items() for n in windows
        }
        super().__init__(_OF_ONE_BAR | families, only=only)
