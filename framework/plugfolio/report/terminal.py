"""The table and the verdict, for a terminal."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from plugfolio.evaluation.metrics import FIVE
from plugfolio.evaluation.verdict import Verdict, judge
from plugfolio.report.formats import METRICS
from plugfolio.report.roster import Roster
from plugfolio.report.tables import conventions, notes, period, reasons

if TYPE_CHECKING:
    from plugfolio.report.result import Result

_COLOURS = {"convincing": "green", "unproven": "yellow", "behind": ""}
_MARKS = {True: ("pass", "green"), False: ("fail", "yellow"), None: ("n/a", "dim")}


def show(result: Result, console: Console | None = None) -> None:
    """Print the table and the verdict. `result.failures` has each failed model's full message."""
    console = console or Console()
    roster, verdict = Roster(result), judge(result)
    console.print(_text(period(result), "dim"))
    console.print(_table(roster))
    console.print(_text(conventions(roster), "dim"))
    for reason in reasons(roster, roster.rows, FIVE):
        console.print(_text(reason, "dim"))
    console.print()
    console.print(_text(verdict.headline, f"bold {_COLOURS[verdict.grade]}"))
    console.print(_text(verdict.summary))
    if verdict.grade != "behind":
        console.print(Padding(_checks(verdict), (0, 2), expand=False))
    for caution in verdict.cautions:
        console.print(_text(caution, "yellow"))
    for note in notes(result, roster):
        console.print(_text(f"Note: {note}", "dim"), soft_wrap=True)


def as_text(result: Result) -> str:
    buffer = io.StringIO()
    show(result, Console(file=buffer, width=100, color_system=None, force_jupyter=False))
    return buffer.getvalue().rstrip()


def _table(roster: Roster) -> Table:
    metrics = [*FIVE, "lead"]
    table = Table(box=box.HORIZONTALS, pad_edge=False, collapse_padding=True)
    table.add_column("Model", overflow="fold")
    for metric in metrics:
        heading = "\n".join(METRICS[metric].label.split(" ", 1))
        table.add_column(heading, justify="right", no_wrap=True)
    for name in roster.rows:
        figures = [METRICS[metric].write(roster.figure(name, metric)) for metric in FIVE]
        lead = "" if name in roster.baselines else METRICS["lead"].write(roster.lead(name))
        table.add_row(_text(name), *figures, lead, end_section=[name] == roster.models[-1:])
    return table


def _checks(verdict: Verdict) -> Table:
    grid = Table.grid(padding=(0, 2))
    for check in verdict.checks:
        grid.add_row(_text(*_MARKS[check.passed]), _text(f"{check.title}. {check.text}"))
    return grid


def _text(words: str, style: str = "") -> Text:
    """Neither rich's markup nor a terminal's control codes, whatever `words` holds."""
    return Text("".join(c if c.isprintable() else " " for c in words), style)
