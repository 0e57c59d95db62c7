"""The table and the verdict, for a terminal."""

import io
from collections.abc import Callable, Iterable, Iterator

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from plugfolio.evaluation.metrics import FIVE
from plugfolio.evaluation.verdict import Verdict, judge
from plugfolio.report import settings
from plugfolio.report.labels import METRICS
from plugfolio.report.tables import conventions, notes, period, reasons
from plugfolio.report.view import ResultView
from plugfolio.result.data import ResultData
from plugfolio.result.formats import counted

_COLOURS = {"convincing": "green", "unproven": "yellow", "behind": ""}
_MOST_DIFFERENCES = 8
_MARKS = {True: ("pass", "green"), False: ("fail", "yellow"), None: ("n/a", "dim")}


def show(result: ResultData, console: Console | None = None) -> None:
    """Print the table and the verdict. `result.failures` has each failed model's full message."""
    console = console or Console()
    view, verdict = ResultView(result), judge(result)
    console.print(plain_text(period(view), "dim"))
    console.print(_table(view))
    for line in _differences(view):
        console.print(plain_text(line))
    console.print(plain_text(conventions(view), "dim"))
    for reason in reasons(view, view.rows, FIVE):
        console.print(plain_text(reason, "dim"))
    console.print()
    console.print(plain_text(verdict.headline, f"bold {_COLOURS[verdict.grade]}"))
    console.print(plain_text(verdict.summary))
    if verdict.grade != "behind":
        console.print(Padding(_checks(verdict), (0, 2), expand=False))
    for caution in verdict.cautions:
        console.print(plain_text(caution, "yellow"))
    for note in notes(view):
        console.print(plain_text(f"Note: {note}", "dim"), soft_wrap=True)
    models = result.record.models.values()
    reused = sum(model.cached_folds for model in models)
    if reused and not result.record.runs:
        folds = counted(max(reused, sum(model.folds for model in models)), "fold")
        console.print(plain_text(f"Reused {reused:,} of {folds} from the cache.", "dim"))


def printed(show: Callable[[Console], None]) -> str:
    """What `show` prints, as plain text."""
    buffer = io.StringIO()
    show(Console(file=buffer, width=100, color_system=None, force_jupyter=False))
    return buffer.getvalue().rstrip()


def figures_table(corner: str, labels: Iterable[str]) -> Table:
    """An empty table with a column of names, and then one of figures for each label."""
    table = Table(box=box.HORIZONTALS, pad_edge=False, collapse_padding=True)
    table.add_column(corner, overflow="fold")
    for label in labels:
        table.add_column(label.replace(" ", "\n", 1), justify="right", no_wrap=True)
    return table


def _table(view: ResultView) -> Table:
    table = figures_table("Model", (METRICS[metric].label for metric in (*FIVE, "lead")))
    for name in view.rows:
        figures = [METRICS[metric].write(view.figure(name, metric)) for metric in FIVE]
        lead = "" if name in view.baselines else METRICS["lead"].write(view.lead(name))
        table.add_row(plain_text(name), *figures, lead, end_section=[name] == view.models[-1:])
    return table


def _differences(view: ResultView) -> Iterator[str]:
    table = settings.differences(view)
    for setting, *values in table.rows[:_MOST_DIFFERENCES]:
        runs = zip(values, table.heading[1:], strict=True)
        yield f"{setting.text}: {', '.join(f'{value.text} in {run.text}' for value, run in runs)}."
    if (rest := len(table.rows) - _MOST_DIFFERENCES) > 0:
        yield f"The report lists {rest:,} more settings that differ."


def _checks(verdict: Verdict) -> Table:
    grid = Table.grid(padding=(0, 2))
    for check in verdict.checks:
        grid.add_row(plain_text(*_MARKS[check.passed]), plain_text(f"{check.title}. {check.text}"))
    return grid


def plain_text(words: str, style: str = "") -> Text:
    """Neither rich's markup nor a terminal's control codes, whatever `words` holds."""
    return Text("".join(c if c.isprintable() else " " for c in words), style)
