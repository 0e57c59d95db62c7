"""The trial log: everything tried on some data, so that the deflated Sharpe ratio can count it."""

import hashlib
import math
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from plugfolio.data.market import Market
from plugfolio.errors import InputError, listed
from plugfolio.evaluation.significance import Moments, luckiest_sharpe, probabilistic_sharpe
from plugfolio.home import records_folder

_OPENING_BARS = 40
_WAIT_SECONDS = 10
# Without skill, separate trials scatter by one standard error. Near copies scatter by less, and
# the floor keeps a crowd of them from hiding the rest. What is over one is costs or skill.
_LEAST_VARIANCE, _MOST_VARIANCE = 0.25, 1.0
# The statements that take a log from each format to the next, beginning with an empty file.
_MIGRATIONS = (
    ["CREATE TABLE trials (data TEXT, identity TEXT, sharpe REAL, PRIMARY KEY (data, identity))"],
    # Format 1 kept a trial's own Sharpe ratio, with no length. Such trials count, and no more.
    [
        f"ALTER TABLE trials ADD COLUMN {column}"
        for column in ("market TEXT", "name TEXT", "bars INTEGER", "lead_t REAL", "logged TEXT")
    ],
)


class Trial(NamedTuple):
    """`lead` describes its returns less the baseline's. A trial that failed has none."""

    name: str
    lead: Moments = Moments(math.nan, math.nan, math.nan, 0)

    @property
    def lead_t(self) -> float:
        """The lead in standard errors, by which trials of any length can be compared."""
        return self.lead.sharpe * math.sqrt(self.lead.bars)


@dataclass(frozen=True)
class TrialCount:
    """How many things were tried, and the lead, in standard errors, of the luckiest."""

    count: int
    hurdle: float
    notes: tuple[str, ...] = ()

    def deflated_sharpe(self, lead: Moments) -> float:
        return probabilistic_sharpe(lead, self.hurdle / math.sqrt(max(lead.bars, 1)))


def count_trials(
    market: Market, trials: Mapping[str, Trial], log: bool, of_factors: bool = False
) -> TrialCount:
    """Count these trials, given by identity; with `log`, earlier ones on this data too.

    Trials of factors are counted apart from those of models.
    """
    leads, notes = [trial.lead_t for trial in trials.values()], []
    if log:
        try:
            leads = _record(market, trials, " factors" if of_factors else "")
        except InputError as error:
            notes.append(f"{error} So only this run's trials are counted.")
    known = pd.Series(leads, dtype=float).dropna()
    variance = np.clip(known.var(), _LEAST_VARIANCE, _MOST_VARIANCE)
    variance = variance if len(known) > 1 else _MOST_VARIANCE
    return TrialCount(len(leads), luckiest_sharpe(len(leads), variance), tuple(notes))


def log_path() -> Path:
    return records_folder() / "trials.sqlite"


def logged_trials(market: Market | None = None) -> pd.DataFrame:
    """data, market, name, bars, lead_t, logged: the trials on `market`, or on all data."""
    columns = "data, market, name, bars, lead_t, logged"
    with _opened() as log:
        query = f"SELECT {columns} FROM trials WHERE data GLOB ? ORDER BY rowid"
        return pd.read_sql(query, log, params=[_pattern(market)])


def clear_trials(market: Market | None = None) -> int:
    """Forget the trials on `market`, or on all data. Returns how many there were."""
    with _opened() as log:
        return log.execute("DELETE FROM trials WHERE data GLOB ?", [_pattern(market)]).rowcount


def _record(market: Market, trials: Mapping[str, Trial], kind: str) -> list[float]:
    """Add the trials, replacing reruns, and give the leads of all that were tried on this data."""
    data = _data_key(market) + kind
    about = f"{listed(market.symbols, 3)}, from {market.dates[0].date()}"
    rows = [(data, key, about, t.name, t.lead.bars, t.lead_t) for key, t in trials.items()]
    with _opened() as log:
        log.executemany(
            "REPLACE INTO trials (data, identity, market, name, bars, lead_t, logged) "
            "VALUES (?, ?, ?, ?, ?, ?, date('now', 'localtime'))",
            rows,
        )
        found = log.execute("SELECT lead_t FROM trials WHERE data = ? ORDER BY identity", [data])
        return [lead for (lead,) in found]


@contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    """The log in today's format, in one transaction."""
    try:
        records_folder().mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(log_path(), _WAIT_SECONDS)) as log, log:
            # Taking the write lock first makes two runs queue.
            log.execute("BEGIN IMMEDIATE")
            (version,) = log.execute("PRAGMA user_version").fetchone()
            if version > len(_MIGRATIONS):
                raise sqlite3.DataError("a newer version of Plugfolio wrote it")
            for statements in _MIGRATIONS[version:]:
                for statement in statements:
                    log.execute(statement)
            log.execute(f"PRAGMA user_version = {len(_MIGRATIONS)}")
            yield log
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"The trial log {log_path()} could not be used ({error}). Move it away, or set "
            "PLUGFOLIO_HOME to a folder that can be written."
        ) from None


def _pattern(market: Market | None) -> str:
    return "*" if market is None else f"{_data_key(market)}*"


def _data_key(market: Market) -> str:
    """Which way each symbol moved in the opening bars.

    Unlike the market's fingerprint it survives appended days, new listings and columns, and a
    vendor's rescaling of past prices after a split.
    """
    closes = market.block("raw_close", slice(0, _OPENING_BARS))
    priced = np.isfinite(closes).any(axis=0)
    rises = np.diff(closes[:, priced], axis=0) > 0
    symbols = np.array(market.symbols)[priced].tolist()
    return hashlib.sha256(
        repr((symbols, str(market.dates[0]), rises.tobytes())).encode()
    ).hexdigest()
