"""The `factor` forecaster: a formula or a feature, traded as it is."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

import plugfolio

from .preprocessing import Exposures, Neutralise


@plugfolio.checked
@dataclass
class Factor:
    """Scores each symbol by `formula`, or by the feature named `feature`. It learns nothing.

    `sign = -1` favours low values. `neutralise` takes out "size", and groups such as "sector".
    """

    formula: plugfolio.Formula | None = None
    feature: str | None = None
    neutralise: Exposures = ()
    sign: Literal[1, -1] = 1

    cross_sectional: ClassVar[bool] = True
    feature_lookback: ClassVar[int] = 0

    def __post_init__(self) -> None:
        if (self.formula is None) == (self.feature is None):
            raise plugfolio.InputError(
                'give either a formula, as in formula = "rank(1 / pe_ttm)", or the name of a '
                'feature, as in feature = "rsi_20".'
            )

    @property
    def uses_features(self) -> bool:
        return self.formula is None

    @property
    def lookback(self) -> int:
        return self.formula.lookback if self.formula else 0

    @property
    def cacheable(self) -> bool:
        return not (self.formula and self.formula.plugin_operators)

    def first_row(self, market: plugfolio.Market, row: int) -> int:
        return self.formula.first_row(market, row) if self.formula else row

    def forecast(self, panel: plugfolio.Panel, start: int) -> plugfolio.Floats:
        market = panel.market
        values = np.full(market.shape, np.nan)
        if self.formula:
            first = self.formula.first_row(market, start)
            values[first:] = self.formula(market.window(first, len(market)))
        else:
            values[start:] = panel.x[start:, :, _position(str(self.feature), panel.names)]
        if self.neutralise:
            reducer = Neutralise(exempt=(), by=self.neutralise, spare_size=False)
            values = reducer.reduce(panel.with_features(values[..., None], None, [False])).x[..., 0]
        return self.sign * values[start:]


def _position(feature: str, names: tuple[str, ...]) -> int:
    """Where `feature` stands among `names`. Case is ignored, and its set may stand before it."""
    positions = {name.casefold(): at for at, name in enumerate(names)}
    for spelling in (feature.casefold(), feature.casefold().partition(".")[2]):
        if spelling in positions:
            return names.index(feature) if feature in names else positions[spelling]
    raise plugfolio.InputError(
        f'None of the model\'s features is named "{feature}". Add its set to `features`. '
        + plugfolio.suggest(feature, names)
    )
