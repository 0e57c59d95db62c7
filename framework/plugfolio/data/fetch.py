"""`fetch`: downloads daily prices into a folder, one file a symbol, and extends them on a rerun."""

import datetime as dt
import re
from collections.abc import Callable, Iterable
from contextlib import closing, nullcontext
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from plugfolio.errors import InputError, PlugfolioError, listed
from plugfolio.host.registry import Registry

MOST_SYMBOLS = 50_000
_SYMBOL = re.compile(r"[\w^][\w^=.&-]{0,31}")
# The last stored bars are asked for again: if they have changed, the past was re-adjusted.
_OVERLAP = 10
# Above the noise between two of Yahoo's replies, and below its smallest dividends.
_TOLERANCE = 2e-6


class Source(Protocol):
    """A plugin that downloads prices. If it has a `close` method, that is called at the end."""

    def bars(self, symbol: str, start: dt.date | None) -> pd.DataFrame:
        """Finished daily bars from `start`, or from the first, in columns that `load` reads.

        The index holds the exchange's dates. Raise if the request fails.
        """


class Download(NamedTuple):
    """What happened to one symbol. `status` is new, appended, unchanged, replaced or failed."""

    symbol: str
    status: str
    added: int = 0
    last: dt.date | None = None
    reason: str = ""


def fetch(
    symbols: str | Iterable[str],
    out: str | Path,
    source: str | Source = "yfinance",
    *,
    start: dt.date | str | None = None,
    plugins: Iterable[str | Path] = (),
    on_symbol: Callable[[Download], None] | None = None,
) -> pd.DataFrame:
    """Download `symbols` into the folder `out`, or bring the files there up to date.

    Returns a row a symbol: `status`, the bars `added`, the `last` date, and the `reason` for a
    failure. A symbol that fails keeps its file as it was, and stops no other.
    """
    wanted, first = _checked(symbols), _first_day(start)
    client: Any = source
    if isinstance(source, str):
        client = Registry(plugins).find("source", source).load()()
    folder = Path(out).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be made: {error.strerror}. Choose another.") from None
    downloads = []
    with closing(client) if hasattr(client, "close") else nullcontext():
        for symbol in wanted:
            try:
                downloads.append(_update(client, symbol, folder / f"{symbol}.csv", first))
            except Exception as error:  # Clients raise whatever their network library does.
                ours = isinstance(error, PlugfolioError)
                reason = str(error) if ours else f"{type(error).__name__}: {error}"
                downloads.append(Download(symbol, "failed", reason=reason))
            if on_symbol:
                on_symbol(downloads[-1])
    return pd.DataFrame(downloads).set_index("symbol")


def _checked(symbols: str | Iterable[str]) -> list[str]:
    # In capitals, so that "aapl" and "AAPL" share a file on every system.
    given = [symbols] if isinstance(symbols, str) else symbols
    wanted = list(dict.fromkeys(str(symbol).strip().upper() for symbol in given))
    if not 0 < len(wanted) <= MOST_SYMBOLS:
        raise InputError(f"Give from 1 to {MOST_SYMBOLS:,} symbols, not {len(wanted):,}.")
    if odd := [f'"{symbol}"' for symbol in wanted if not _SYMBOL.fullmatch(symbol)]:
        raise InputError(f"{listed(odd)} cannot be a symbol. Give each apart, as in AAPL BRK-B.")
    return wanted


def _first_day(start: dt.date | str | None) -> dt.date | None:
    try:
        return None if start is None else dt.datetime.fromisoformat(str(start)).date()
    except ValueError:
        raise InputError(f'`start` is "{start}". Write a date, as in 2015-01-31.') from None


def _update(source: Source, symbol: str, path: Path, start: dt.date | None) -> Download:
    if not path.exists():
        bars = _download(source, symbol, start)
        _write(bars, path)
        return Download(symbol, "new", len(bars), _day(bars, -1))

    stored = _read(path)
    first = min(start or dt.date.max, _day(stored, 0))
    since = first if first < _day(stored, 0) else _day(stored.tail(_OVERLAP), 0)
    reply = _download(source, symbol, since)
    if list(reply.columns) != list(stored.columns):
        raise InputError(f"{path} has other columns than this source gives. Use another folder.")
    if _agree(stored.loc[since.isoformat() :], reply):
        bars = pd.concat([stored, reply.drop(stored.index, errors="ignore")]).sort_index()
        status = "appended" if len(bars) > len(stored) else "unchanged"
    else:
        bars, status = (reply if since == first else _download(source, symbol, first)), "replaced"
        if len(lost := stored.index.difference(bars.index)):
            raise InputError(
                f"The reply lacks stored days: {listed(lost, most=3)}. Try again later, or "
                f"move {path} away to start afresh."
            )
    if status != "unchanged":
        _write(bars, path)
    return Download(symbol, status, len(bars) - len(stored), _day(bars, -1))


def _download(source: Source, symbol: str, start: dt.date | None) -> pd.DataFrame:
    """The reply as it would be read back from its file, so that the two can be compared."""
    bars = source.bars(symbol, start)
    if bars.empty:
        raise InputError(
            "The reply was empty: the symbol is unknown or delisted, or the service is down."
        )
    days = pd.DatetimeIndex(bars.index).strftime("%Y-%m-%d").rename(bars.index.name or "date")
    bars = bars.set_axis(days)[~days.duplicated(keep="last")].sort_index()
    return _as_text(StringIO(bars.to_csv()))


def _read(path: Path) -> pd.DataFrame:
    try:
        stored = _as_text(path)
        pd.to_datetime(stored.index, format="%Y-%m-%d")
        if len(stored) and stored.index.is_monotonic_increasing and stored.index.is_unique:
            return stored
    except ValueError:
        pass
    raise InputError(f"{path} is not as `fetch` wrote it. Move it away, or use another folder.")


def _as_text(file: Path | StringIO) -> pd.DataFrame:
    """Text, so that stored rows are written back to the letter."""
    return pd.read_csv(file, index_col=0, dtype=str, keep_default_na=False)


def _agree(stored: pd.DataFrame, reply: pd.DataFrame) -> bool:
    again = reply.reindex(stored.index)
    old, new = (t.apply(pd.to_numeric, errors="coerce").astype(float) for t in (stored, again))
    return bool(((stored == again) | np.isclose(old, new, _TOLERANCE, 0)).all(axis=None))


def _day(bars: pd.DataFrame, row: int) -> dt.date:
    return dt.date.fromisoformat(bars.index[row])


def _write(bars: pd.DataFrame, path: Path) -> None:
    """Whole or not at all."""
    unfinished = path.with_name(f".{path.name}.part")
    try:
        bars.to_csv(unfinished)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
