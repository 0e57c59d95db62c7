"""The report on a script: as scripted, as the exchange would, and buy-and-hold."""

import sys
from pathlib import Path

import pandas as pd
from rich.console import Console

from plugfolio.errors import InputError
from plugfolio.evaluation.trials import Trial, count_trials
from plugfolio.report import terminal
from plugfolio.report.blocks import Block, Prose, from_frame
from plugfolio.report.result import Result
from plugfolio.report.sections import render_report
from plugfolio.result import storage
from plugfolio.result.formats import counted, signed_percent
from plugfolio.result.record import AuditRecord, ModelRecord
from plugfolio.result.roster import BUY_AND_HOLD, EXCHANGE, SCRIPTED
from plugfolio.scripts.charts import StrategyCharts
from plugfolio.scripts.compare import beside_buy_and_hold, identity_of
from plugfolio.scripts.log import ScriptLog
from plugfolio.scripts.recording import Recording
from plugfolio.scripts.reruns import Reruns
from plugfolio.scripts.second_opinion import Difference, SecondOpinion, second_opinion
from plugfolio.study.record import plain

_MOST_ROWS = 200
_AUDIT = (
    "Every read of a backtrader line was watched, and no order rested on a later price. What the "
    "script worked out beforehand, such as a column of its table, was not checked."
)


def report_on(log: ScriptLog, script: Path, arguments: list[str], rules: str, out: Path) -> None:
    """Save the report on the script's last run, and sum it up on the error stream."""
    if (recording := log.last) is None:
        raise InputError(
            f"There is nothing to report: {script.name} ran no backtest on backtrader's "
            "simulated broker. Leave out --out to run it without a report."
        )
    if log.rivals:
        best = recording.declared
        recording = Reruns(recording, log.watcher).on_own_broker()
        recording.declared = best
    # Drawn first, while the feeds are still as the run left them.
    prices = _prices(recording)
    opinion = second_opinion(recording, log.watcher, rules)
    result = _result(opinion, log, recording, [script.read_bytes().hex(), arguments])
    result.record.study = {
        "script": script.name,
        "arguments": arguments,
        "strategies": plain(_settings(recording.declared)),
        "account": plain(opinion.account),
    }
    result.record.notes[:0] = _notes(opinion, log, recording)
    result.record.details += _details(opinion, recording)
    first = {"Second opinion": _second_opinion(opinion, result), "Prices": prices}
    page = storage.save(result, out, render_report(result, first))
    console = Console(file=sys.stderr, markup=False, highlight=False)
    console.print()
    terminal.show(result, console)
    for line in _summary(result):
        console.print(line, soft_wrap=True)
    console.print(f"\nReport: {page}", soft_wrap=True)


def _result(opinion: SecondOpinion, log: ScriptLog, run: Recording, source: list) -> Result:
    bars, version = opinion.bars, identity_of(source)
    tried = {
        identity_of(version, _settings(attempt.declared)): Trial(SCRIPTED)
        for attempt in log.attempts
    }
    count_trials(bars.market, tried, log=True)
    backtests = {SCRIPTED: opinion.scripted}
    if opinion.exchange is not None:
        backtests[EXCHANGE] = opinion.exchange
    account = opinion.account.model_copy(update={"cash": bars.paid_in})
    identity = identity_of(version, _settings(run.declared))
    result = beside_buy_and_hold(bars.market, account, backtests, identity)
    models, leaks = result.record.models, opinion.leaks
    for model in models.values():
        model.strategy = ", ".join(type(strategy).__name__ for strategy in run.strategies)
        model.audit = AuditRecord(probes=1, text=_AUDIT)
    if len(leaks):
        first = leaks.iloc[0]
        error = f"{_place(first)} {first['what']}: {first['code']}"
        models[EXCHANGE] = ModelRecord(status="leak", error=error)
        models[SCRIPTED].audit = AuditRecord(text=error, doubted=True)
    elif opinion.failure:
        models[EXCHANGE] = ModelRecord(status="failed", error=opinion.failure)
    if len(leaks) or opinion.exchange is not None:
        # It is shown for comparison, and the verdict is not about it.
        result.record.baselines = {SCRIPTED: SCRIPTED, BUY_AND_HOLD: BUY_AND_HOLD}
    steps = pd.DataFrame(opinion.differences, columns=Difference._fields)
    steps.insert(2, "change", steps["cr"].diff())
    result.tables["differences"] = steps[["cause", "orders", "change", "cr", "found"]]
    result.tables["future_reads"] = opinion.future_reads
    return result


def _settings(declared: tuple) -> list[dict]:
    return [{"use": kind, "arguments": args, **params} for kind, args, params in declared]


def _notes(opinion: SecondOpinion, log: ScriptLog, run: Recording) -> list[str]:
    notes = []
    if opinion.beyond:
        notes.append(
            f"The script uses {opinion.beyond}, which is beyond our model of an exchange. So "
            f'there is no row "{EXCHANGE}", and its fills and costs are taken on trust.'
        )
    if log.rivals:
        notes.append(
            f"This is the most profitable of the {counted(log.rivals, 'parameter set')} that "
            "optstrategy tried. It was chosen with hindsight, and each counts as a trial."
        )
    elif len(log.attempts) > 1:
        notes.append(f"The script ran {len(log.attempts):,} backtests, and this is the last.")
    if any(run.deposits):
        notes.append(
            "Cash was paid in or taken out, so returns are time-weighted. Equity is what all "
            f"that was paid in, {opinion.bars.paid_in:,.2f}, would have grown to from the start."
        )
    return notes


def _details(opinion: SecondOpinion, run: Recording) -> list[str]:
    why = run.cerebro.why_slow
    details = [
        f"It ran on backtrader's own loop, because {why}." if why else "It ran on the fast loop.",
        "Buy-and-hold has equal amounts of the feeds that the script ordered.",
    ]
    if opinion.account.fractional:
        details.append("The script traded fractions of a share, so the exchange does too.")
    return details


def _second_opinion(opinion: SecondOpinion, result: Result) -> list[Block]:
    headings = {"cr": "total return", "found": "what was found"}
    formats = {"change": signed_percent, "total return": signed_percent}
    orders = opinion.scripted.orders
    doubtful = orders.loc[
        orders["reason"] != "", ["date", "symbol", "wanted", "price", "status", "reason"]
    ]
    reads = opinion.future_reads.assign(file=lambda rows: [Path(f).name for f in rows["file"]])
    return [
        from_frame(
            "Reads of a future bar",
            reads,
            most_rows=_MOST_ROWS,
            note="In backtrader [0] is the current bar, [-1] the one before and [1] the next.",
        ),
        from_frame(
            "From the script's result to the exchange's",
            result.tables["differences"].rename(columns=headings),
            formats,
            most_rows=_MOST_ROWS,
            note="The strategy is run again for each row, with that cause put right as well.",
        ),
        from_frame(
            "Orders that the exchange would treat otherwise", doubtful, most_rows=_MOST_ROWS
        ),
    ]


def _prices(run: Recording) -> list[Block]:
    if run.cerebro._exactbars > 0:
        return [Prose("", ["With exactbars set, backtrader keeps no lines to draw."])]
    return [block for strategy in run.strategies for block in StrategyCharts(strategy).blocks()]


def _summary(result: Result) -> list[str]:
    reads, steps = result.tables["future_reads"], result.tables["differences"][1:]
    lines = [f"{_place(read)} {read['what']}: {read['code']}" for _, read in reads.iterrows()]
    lines += [f"{s.cause}: {signed_percent(s.change)}. {s.found}" for s in steps.itertuples()]
    failure = result.record.models.get(EXCHANGE, ModelRecord())
    if failure.status == "failed":
        lines.append(str(failure.error).partition("\n")[0])
    return ["", *lines] if lines else []


def _place(read: pd.Series) -> str:
    return f"{Path(read['file']).name}, line {read['line']},"
