"""`Cerebro`: a drop-in for `bt.Cerebro`. It imports no numerical library until it plots."""

from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

from plugfolio.engine.adapter.fast.cerebro import FastCerebro


def plot_pages(folder: Path) -> Iterator[Path]:
    """A name for each plot of one process."""
    return (folder / f"plugfolio-plot{f'-{n}' if n > 1 else ''}.html" for n in count(1))


class Cerebro(FastCerebro):
    """Gives stock backtrader's results, faster, and plots with or without a display.

    After a run, `why_slow` says why it took backtrader's own loop, or is empty.
    `Cerebro(fast=False)` always takes that loop.
    """

    _pages = plot_pages(Path())
    # While `plugfolio script` prepares a report, it makes each run in order to record it.
    _recorder: Any = None

    def run(self, **kwargs: Any) -> list[Any]:
        return self._recorder.run(self, kwargs) if self._recorder else super().run(**kwargs)

    def runstrategies(self, iterstrat: Iterable[Any], predata: bool = False) -> list[Any]:
        if self._recorder:
            return self._recorder.run_once(self, tuple(iterstrat), predata)
        return super().runstrategies(iterstrat, predata)

    def plot(
        self,
        plotter: Any = None,
        numfigs: int = 1,
        iplot: bool = True,
        start: Any = None,
        end: Any = None,
        *sizes: Any,
        **style: Any,
    ) -> Any:
        """Chart each feed with its indicators and fills: in a notebook, or else as a page.

        Returns a list of figures for each strategy. A `plotter` of your own is used as
        backtrader would use it.
        """
        if plotter or self._exactbars > 0:
            return super().plot(plotter, numfigs, iplot, start, end, *sizes, **style)
        from plugfolio.scripts.plot import plot_runs

        view = {"start": start, "end": end, "volume": style.get("volume", True)}
        return plot_runs(self.runstrats, self._pages, iplot, **view)
