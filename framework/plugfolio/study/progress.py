"""A progress bar for each model's folds."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from plugfolio.walkforward.runner import OnProgress


@contextmanager
def progress_bars(shown: bool | None) -> Iterator[OnProgress]:
    """None shows the bars where someone is watching: in a terminal or a notebook."""
    console = Console(stderr=True)
    # In a notebook, rich draws them with ipywidgets.
    watched = bool(find_spec("ipywidgets")) if console.is_jupyter else console.is_terminal
    if not (watched if shown is None else shown):
        yield lambda name, done, total: None
        return
    name_column = TextColumn("{task.description}", markup=False)
    bars: dict[str, TaskID] = {}
    with Progress(
        name_column, BarColumn(), MofNCompleteColumn(), console=console, transient=True
    ) as progress:

        def update(name: str, done: int, total: int) -> None:
            if name not in bars:
                bars[name] = progress.add_task(name)
            progress.update(bars[name], completed=done, total=total)

        yield update
