"""`LlePcaRf` and its ablations: an unsupervised first stage, then selection by a forest."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat, NonNegativeInt, PositiveInt

import plugfolio

from ..figures import bars
from ..preprocessing import FillGaps, MadClip, Neutralise, PreprocessingStep, ZScore, has_size
from ..scaling import Scaler
from .inputs import Inputs, SplitRows
from .parts import Manifold, Part, PrincipalScores, Unchanged, families_of

_FEWEST_ROWS = 30
# With fewer symbols than this on a usual date, their median and deviation say too little.
_FEWEST_SYMBOLS = 10
# The embedding holds a dense landmarks x landmarks matrix: 800 MB at this size.
_MOST_LANDMARKS = 10_000
_Neighbours = Annotated[int, Field(ge=2, le=200)]


@dataclass(kw_only=True)
class _TwoStages:
    """Cleans the features and fits both stages, on a seeded sample of `rows` training rows.

    `preprocess` is "per-date" for the paper's steps across symbols, or "pooled" to clip, fill and
    scale by the training rows alone; "auto" is "per-date" from ten symbols up.
    """

    preprocess: Literal["auto", "per-date", "pooled"] = "auto"
    rows: Literal[0] | Annotated[int, Field(ge=_FEWEST_ROWS)] = 20_000
    seed: int | None = None

    releases_gil: ClassVar[bool] = True
    _uses_categories: ClassVar[bool] = False

    @property
    def feature_lookback(self) -> int | None:
        # The per-date steps read every symbol's features, not only the wanted cells'.
        return 0 if self.preprocess == "pooled" else None

    @property
    def lookback(self) -> int:
        return 0 if self.preprocess == "pooled" else FillGaps().lookback

    def fit(self, panel: plugfolio.Panel, target: plugfolio.Target) -> None:
        if not (~panel.categorical | self._uses_categories).any():
            raise plugfolio.InputError(
                'This reducer has no features that it can use. Set features = ["technical"].'
            )
        rng = np.random.default_rng(self.seed)
        known = np.flatnonzero(target.known)
        if len(known) < _FEWEST_ROWS:
            raise plugfolio.Abstain(f"fewer than {_FEWEST_ROWS} training rows")
        sample = np.zeros(panel.market.shape, bool)
        sample.flat[rng.permutation(known)[: self.rows or None]] = True
        steps = self._steps(panel, target)
        self.inputs_, by_date = Inputs.fit(panel, sample, steps, self._uses_categories)
        # Shuffled, so that a part can take its own smaller sample from the top.
        order = rng.permutation(len(by_date.continuous))
        rows = SplitRows(*(table[order] for table in by_date))

        self.parts_ = self._first_stage(rows)
        joined = self._joined(rows)
        self.scaler_ = Scaler.fit(joined)
        described = [(name, part.discrete) for part in self.parts_ for name in part.names]
        self.features_ = pd.DataFrame(described, columns=["name", "discrete"])
        self.features_ = self.features_.iloc[self.scaler_.kept].set_index("name")
        labels = target.values[sample][order]
        self.chosen_ = self._second_stage(self.scaler_.transform(joined), labels, rng)

    def reduce(self, panel: plugfolio.Panel) -> plugfolio.Panel:
        """The chosen features, standardised; NaN on cells that are not wanted or have no input."""
        x = np.full((*panel.market.shape, len(self.chosen_)), np.nan, np.float32)
        for cells, rows in self.inputs_.batches(panel):
            x[cells] = self.scaler_.transform(self._joined(rows))[:, self.chosen_]
        return panel.with_features(x, self.features_.index[self.chosen_].tolist())

    def explain(self) -> dict[str, Any]:
        return {title: shown for part in self.parts_ for title, shown in part.explain().items()}

    def _steps(self, panel: plugfolio.Panel, target: plugfolio.Target) -> list[PreprocessingStep]:
        symbols = panel.eligible[target.known.any(axis=1)].sum(axis=1)
        few = self.preprocess == "auto" and np.median(symbols) < _FEWEST_SYMBOLS
        if few or self.preprocess == "pooled":
            return []
        return [
            MadClip(),
            FillGaps(),
            *([Neutralise()] if has_size(panel.market) else []),
            ZScore(),
        ]

    def _first_stage(self, rows: SplitRows) -> list[Part]:
        return [Unchanged(self.inputs_.continuous_names)]

    def _second_stage(
        self, table: plugfolio.Floats, labels: plugfolio.Floats, rng: np.random.Generator
    ) -> plugfolio.Ints:
        return np.arange(table.shape[1])

    def _joined(self, rows: SplitRows) -> plugfolio.Floats:
        return np.hstack([part.transform(rows) for part in self.parts_])


@plugfolio.checked
@dataclass(kw_only=True)
class Rf(_TwoStages):
    """Keeps the continuous features that a random forest finds most useful for the label's sign.

    By default: those with `min_importance` or more, at most `most` and at least one. The paper's P,
    `keep_share`, sets their number instead, and its G, `continuous_per_discrete`, their mix. The
    paper's forest is `trees=1000, depth=0, rows=0`, where 0 means no limit.
    """

    trees: PositiveInt = 100
    depth: NonNegativeInt = 8
    min_importance: Annotated[float, Field(ge=0, le=1)] = 0.01
    most: PositiveInt = 26
    keep_share: Annotated[float, Field(gt=0, le=1)] | None = None
    continuous_per_discrete: Annotated[FiniteFloat, Field(ge=0)] | None = None

    def choose(self, features: pd.DataFrame) -> plugfolio.Ints:
        """The rows to keep of a table of `importance` and `discrete`, most important first."""
        ranked = np.argsort(-features["importance"].to_numpy(), kind="stable")
        if self.keep_share is None:
            count = min(self.most, (features["importance"] >= self.min_importance).sum())
        else:
            count = round(self.keep_share * len(features))
        count = max(count, 1)
        if self.continuous_per_discrete is None:
            return ranked[:count]
        discrete = features["discrete"].to_numpy()[ranked]
        quota = round(count / (self.continuous_per_discrete + 1))
        within = np.where(
            discrete, discrete.cumsum() <= quota, (~discrete).cumsum() <= count - quota
        )
        # Where one kind runs short, the best of the other kind make up the number.
        return ranked[np.sort(np.argsort(~within, kind="stable")[:count])]

    def explain(self) -> dict[str, Any]:
        ranked = self.features_["importance"].sort_values(ascending=False, kind="stable")
        kept = ranked.index.isin(self.features_.index[self.chosen_])
        table = pd.DataFrame({"kept": ranked.where(kept, 0), "dropped": ranked.where(~kept, 0)})
        figure = bars(table, "", "Importance")
        figure["layout"]["barmode"] = "stack"
        title = f"Importance in the forest ({kept.sum()} of {len(kept)} kept)"
        return {**super().explain(), title: figure}

    def _second_stage(
        self, table: plugfolio.Floats, labels: plugfolio.Floats, rng: np.random.Generator
    ) -> plugfolio.Ints:
        from sklearn.ensemble import RandomForestClassifier

        if (up := labels > 0).all() or not up.any():
            raise plugfolio.Abstain("every training label has the same sign")
        forest = RandomForestClassifier(
            self.trees, max_depth=self.depth or None, random_state=int(rng.integers(2**32))
        )
        self.features_["importance"] = forest.fit(table, up).feature_importances_
        return self.choose(self.features_)


@plugfolio.checked
@dataclass(kw_only=True)
class Lle(_TwoStages):
    """Locally linear embedding of the continuous features, fitted on `landmarks` training rows.

    Without a `dimension`, it is estimated by maximum likelihood. Of several numbers of
    `neighbours`, the one with the least reconstruction error is used; the paper's was 6.
    """

    dimension: PositiveInt | None = None
    neighbours: _Neighbours | Annotated[tuple[_Neighbours, ...], Field(min_length=1)] = (
        6,
        9,
        14,
        20,
        30,
        45,
    )
    landmarks: Annotated[int, Field(ge=_FEWEST_ROWS, le=_MOST_LANDMARKS)] = 2000

    def _first_stage(self, rows: SplitRows) -> list[Part]:
        return [Manifold(rows, self.landmarks, self.dimension, np.ravel(self.neighbours).tolist())]


@dataclass(kw_only=True)
class _WithPca(_TwoStages):
    """Each PCA keeps the fewest components that explain the share `variance`."""

    variance: Annotated[float, Field(gt=0, le=1)] = 0.9

    _uses_categories: ClassVar[bool] = True


@plugfolio.checked
@dataclass(kw_only=True)
class LlePca(Lle, _WithPca):
    """LLE of the continuous features, beside PCA of the 0/1 features. Either kind may be absent."""

    def _first_stage(self, rows: SplitRows) -> list[Part]:
        parts = super()._first_stage(rows) if self.inputs_.continuous_names else []
        if names := self.inputs_.categorical_names:
            parts.append(PrincipalScores(rows, self.variance, families_of(names)))
        return parts


@plugfolio.checked
@dataclass(kw_only=True)
class PcaRf(Rf, _WithPca):
    """One PCA of all the features, then the forest."""

    def _first_stage(self, rows: SplitRows) -> list[Part]:
        return [PrincipalScores(rows, self.variance)]


@plugfolio.checked
@dataclass(kw_only=True)
class LleRf(Lle, Rf):
    """LLE of the continuous features, then the forest."""


@plugfolio.checked
@dataclass(kw_only=True)
class LlePcaRf(LlePca, Rf):
    """The paper's method: LLE and PCA side by side, then the forest.

    Everything is fitted inside the training window, and gaps are filled only from the past.
    """
