"""`ResultView`: a result as the report shows it, with the rows that it draws and their colours."""

from plugfolio.report.blocks import COLOURS, Pen
from plugfolio.result.data import ResultData
from plugfolio.result.roster import BENCHMARK, BUY_AND_HOLD, EQUAL_WEIGHT, Roster

# No more colours than the first seven can be told apart by everyone, so these are dotted too.
_MORE_COLOURS = ("#882255", "#8c8c1f", "#2a9d9d", "#8c5a2b", "#aa4499", "#117733", "#6677cc")
_LOOKS = [(c, "solid") for c in COLOURS] + [(c, "dot") for c in _MORE_COLOURS]
_DASHES = ("solid", "dot", "dash", "dashdot")
_GREYS = {BUY_AND_HOLD: "#1c2430", BENCHMARK: "#8a929e", EQUAL_WEIGHT: "#566070"}


class ResultView(Roster):
    def __init__(self, result: ResultData) -> None:
        super().__init__(result)
        # Charts stay legible, and the page small, however many models there are.
        self.shown = self.models[: len(_LOOKS)]
        self.drawn = [*self.shown, *self.baselines]
        # Colours follow the study's order, so a model keeps its own from one run to the next.
        in_order = sorted(self.shown, key=result.metrics.index.get_loc)
        self.pens = {name: Pen(name, *look) for name, look in zip(in_order, _LOOKS, strict=False)}
        for kind, grey in _GREYS.items():
            alike = [name for name in self.baselines if self.baselines[name] == kind]
            for position, name in enumerate(alike):
                self.pens[name] = Pen(name, grey, _DASHES[position % len(_DASHES)])
