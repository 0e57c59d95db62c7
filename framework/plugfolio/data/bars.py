"""`PriceRows`: the rows of one table of prices, parsed, in our units and under our names."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from plugfolio.arrays import Floats
from plugfolio.data.aliases import BAR_ROLES, plain
from plugfolio.data.dates import Stamps, is_full_date, shown
from plugfolio.data.description import SET_BY_USER, Description
from plugfolio.data.evidence import (
    SPECIAL_ROLES,
    move_to_priced_rows,
    still_to_apply,
    take_evidence,
)
from plugfolio.data.layout import UNNAMED, long_form, with_constant
from plugfolio.data.market import PRICES
from plugfolio.data.stamps import row_stamps
from plugfolio.data.symbols import COIN, a_share, chinese_code
from plugfolio.data.table import InputTable
from plugfolio.data.text import Places, TextColumn, is_text
from plugfolio.data.units import find_units, give_a_price
from plugfolio.data.zones import Times
from plugfolio.errors import InputError, listed

_POSITIVE = (*PRICES, "adj_close", "adj_factor", "adj_divisor", "pre_close")
_NUMBERS = (*_POSITIVE, "volume", "amount")
_SIZES = ("total_shares", "float_shares", "market_cap")
_OTHER_NUMBERS = (*_SIZES, "limit_up", "limit_down", "turnover", "split", "dividend")
_FLAGS = ("suspended", "trading", "is_st")
_TEXT = ("name", "sector", "currency")
# The level of an adjusted column foretells later splits, so none is kept beside the raw one.
_ADJUSTED = ("adj_open", "adj_high", "adj_low", "adj_close", "adj_volume")
_NAMED = ("date", "time", "symbol", *_NUMBERS, *_OTHER_NUMBERS, *_FLAGS, *_TEXT, *_ADJUSTED)
# Columns with these roles are kept under their own headers.
_UNRENAMED = (*SPECIAL_ROLES, "ticker", "delisting_row")
PRICE_ROLES = (*_NAMED, *_UNRENAMED)
RESERVED = {"returns", "traded", "factor", "member", "delisted"} | {f"raw_{x}" for x in PRICES}
_YAHOO_PAIR = re.compile(r"(?i)[A-Z\d]+-[A-Z]{3}")
# No coin has traded this many dollars in a day.
_MOST_TRADED = 1e12
_CHINESE_HEADERS = re.compile("盘|涨|码|额|简称|手")


@dataclass
class PriceRows:
    places: Places
    description: Description
    times: Times
    symbols: TextColumn
    numbers: dict[str, Floats]
    texts: dict[str, TextColumn]
    # The columns that tell of dividends, splits and delistings, and are not in the prices yet.
    evidence: dict[str, Floats]
    roles: dict[str, str]
    region: str
    notes: list[str]


def has_prices(table: InputTable) -> bool:
    return bool(table.roles.keys() & set(BAR_ROLES))


def price_table(table: InputTable) -> InputTable:
    """`table` with a row for each bar, and a date column even if only its name gave the date."""
    table = long_form(table, "close")
    day = re.search(r"\d{4}-?\d\d-?\d\d", table.name)
    if day and is_full_date(day[0]) and "date" not in table.roles and "symbol" in table.roles:
        return with_constant(table, "date", day[0])
    if "date" in table.roles and "symbol" not in table.roles and (found := _symbol_header(table)):
        return replace(table, found={"symbol": found})
    symbol, permanent = table.roles.get("symbol"), table.roles.get("permanent_id")
    if symbol and permanent and symbol != permanent and "symbol" not in table.renamed:
        return replace(table, found={"symbol": permanent, "ticker": symbol})
    return table


def read_bars(table: InputTable) -> PriceRows:
    """Parse a table from `price_table`."""
    table.header("close", "adj_close")
    stamps = row_stamps(table)
    dated = ~np.isnat(stamps)
    table, stamps = table.where(dated), stamps if dated.all() else stamps[dated]
    headers = {role: header for role, header in table.roles.items() if role in _NAMED}
    if "close" not in headers:
        headers |= {role[4:]: headers.pop(role) for role in _ADJUSTED if role in headers}
        table.description.settle("adjusted", "all", "it has only adjusted prices")
    symbols = _symbols(table)
    numbers = {role: table.numbers(headers[role]) for role in _NUMBERS if role in headers}
    numbers |= {role: table.flags(role) for role in _FLAGS if role in headers}
    if "status" in table.roles and "suspended" not in numbers:
        numbers["suspended"] = table.halts(table.roles["status"])
    if "trading" in numbers:
        numbers["suspended"] = np.fmax(1 - numbers.pop("trading"), numbers.get("suspended", np.nan))
    _check_rows(table, numbers, headers, symbols, stamps)
    texts = _add_others(table, numbers, headers)
    evidence = take_evidence(table, numbers)
    region = _region(table, symbols.names)
    _convert_units(table, numbers, symbols, stamps, region)
    evidence = still_to_apply(table, numbers, evidence, stamps, region)
    move_to_priced_rows(evidence, numbers["close"], symbols.codes, stamps)
    times = Times(table, stamps, symbols)
    parsed = (times, symbols, numbers, texts, evidence, table.roles, region, table.notes)
    return PriceRows(table.places, table.description, *parsed)


def _symbol_header(table: InputTable) -> str | None:
    """A column called Name, or nothing, that holds tickers or tells a day's rows apart."""
    unnamed = [header for header in table.headers if UNNAMED.fullmatch(header)]
    for header in filter(None, [table.roles.get("name"), *unnamed]):
        if header != table.roles["date"] and (names := table.labels(header).names[1:]):
            if all(re.fullmatch(r"[A-Z][A-Z\d.-]{0,9}", name) for name in names):
                return header
            days = len(table.labels(table.roles["date"]).names) - 1
            if 1 < len(names) <= table.length / 2 and days <= table.length * 0.75:
                return header if is_text(table.fetch(header).type) else None
    return None


def _symbols(table: InputTable) -> TextColumn:
    if "symbol" not in table.roles:
        return TextColumn(np.zeros(table.length, np.int32), [table.title or "ASSET"])
    codes, names = table.symbols(table.roles["symbol"])
    column, unmarked = next(iter(table.description.vendor.symbol_suffix.items()), ("", []))
    # A ticker that the user chose in place of the vendor's id tells issues apart by itself.
    own = table.spelt(table.description.vendor.columns.get("symbol", "symbol"))
    if table.roles["symbol"] != own or not (header := table.spelt(column)):
        return TextColumn(codes, names)
    kinds = table.labels(header)
    endings = [f"-{kind}" if kind and kind not in unmarked else "" for kind in kinds.names]
    pairs, codes = np.unique(codes * len(endings) + kinds.codes, return_inverse=True)
    return TextColumn(
        codes, [names[at // len(endings)] + endings[at % len(endings)] for at in pairs]
    )


def _check_rows(
    table: InputTable,
    numbers: dict[str, Floats],
    headers: dict[str, str],
    symbols: TextColumn,
    stamps: Stamps,
) -> None:
    codes, names = symbols
    if names[0] == "" and (nameless := (codes == 0) & (numbers["close"] > 0)).any():
        place = table.places[nameless.argmax()]
        raise InputError(f"{place} has a price but no symbol. Add it or drop the row.")
    for role in ("close", *_POSITIVE, "volume"):
        if role not in numbers or not (negative := numbers[role] < 0).any():
            continue
        if table.description.vendor.negative_is_quote:
            numbers[role] = np.where(
                negative, -numbers[role] if role in PRICES else np.nan, numbers[role]
            )
            continue
        row = int(negative.argmax())
        cause = f"is negative, for {names[codes[row]]} on {shown(stamps[row])}"
        remedy = (
            "Correct it."
            if role == "volume"
            else "Subtracting dividends from past prices does that, and distorts every return. "
            "Use prices adjusted by ratio, or raw prices with an adj_factor column."
        )
        raise InputError(f"{table.fault(row, headers[role], cause)} {remedy}")


def _add_others(
    table: InputTable, numbers: dict[str, Floats], headers: dict[str, str]
) -> dict[str, TextColumn]:
    """Optional and unknown columns join `numbers` if they mostly are. Returns the rest as text."""
    known = {role: headers[role] for role in (*_OTHER_NUMBERS, *_TEXT) if role in headers}
    given = {header: name for name, header in table.renamed.items() if name not in _UNRENAMED}
    dropped = table.description.vendor.dropped.split()
    for header in table.headers:
        if not (
            header in headers.values() or UNNAMED.fullmatch(header) or plain(header) in dropped
        ):
            name = given.get(header, "factor" if plain(header) == "factor" else header)
            taken = name in RESERVED or name in _NAMED or name == "delisting_return"
            known[f"file_{name}" if taken else name] = header
    texts, special = {}, {table.roles.get(role) for role in SPECIAL_ROLES}
    for name, header in known.items():
        if header in special:
            # CRSP gives the reason for a missing return as a letter.
            numbers[name] = table.read_numbers(header)[0]
        elif name not in _TEXT and (values := table.numbers_if_any(header)) is not None:
            numbers[name] = values
        elif not pa.types.is_nested(table.fetch(header).type):
            texts[name] = table.texts(header)
    return texts


def _region(table: InputTable, symbols: list[str]) -> str:
    """ "cn" if anything but their digits shows that the symbols are Chinese."""
    if region := table.description.vendor.region:
        return region
    chinese = "is_st" in table.roles or _CHINESE_HEADERS.search("".join(table.headers))
    return "cn" if chinese or any(chinese_code(symbol)[1] for symbol in symbols) else ""


def _convert_units(
    table: InputTable, numbers: dict[str, Floats], symbols: TextColumn, stamps: Stamps, region: str
) -> None:
    # Turnover is a rate in China, and the value traded almost everywhere else.
    if "turnover" in numbers and "amount" not in numbers:
        if give_a_price({**numbers, "amount": numbers["turnover"]}, stamps):
            numbers["amount"] = numbers.pop("turnover")
    # Exchanges of coins disagree on which of the two is the volume.
    elif region == "crypto" and numbers.keys() >= {"volume", "amount"}:
        swapped = {"volume": numbers["amount"], "amount": numbers["volume"]}
        if not give_a_price(numbers, stamps) and give_a_price(numbers | swapped, stamps):
            numbers |= swapped
    chinese = region == "cn" or any(map(a_share, symbols.names))
    units = find_units(table, numbers, stamps, chinese)
    for role, (unit, _) in units.items():
        numbers[role] = numbers[role] * unit
    basis = "; ".join(dict.fromkeys(basis for _, basis in units.values()))
    table.description.settle(
        "units", {role: unit for role, (unit, _) in units.items()} or None, basis
    )
    if region == "crypto" and "amount" in numbers and "volume" not in numbers:
        numbers["volume"] = _in_coins(numbers["amount"], numbers["close"])
    elif "volume" in numbers and (in_money := _volume_in_money(table, numbers, symbols, stamps)):
        worth = np.where(np.isin(symbols.codes, in_money), numbers["close"], 1)
        numbers["volume"] = _in_coins(numbers["volume"], worth)


def _volume_in_money(
    table: InputTable, numbers: dict[str, Floats], symbols: TextColumn, stamps: Stamps
) -> list[int]:
    """The codes of the coins whose volume is in the currency that they are quoted in."""
    described = table.description
    coins = [code for code, name in enumerate(symbols.names) if COIN.fullmatch(name.upper())]
    if described["vendor"] or "amount" in numbers or described.basis("units") == SET_BY_USER:
        return coins if described.vendor.coin_volume_in_currency else []
    pairs = [code for code in coins if _YAHOO_PAIR.fullmatch(symbols.names[code])]
    if not pairs:
        return []
    rows = np.flatnonzero(np.isin(symbols.codes, pairs) & (numbers["volume"] > 0))
    first = pd.Series(stamps[rows], rows).groupby(symbols.codes[rows]).idxmin().to_numpy(int)
    # Coinbase spells a pair so too, but counts fractions of a coin.
    first = first[numbers["volume"][first] % 1 == 0]
    # With its defaults, yfinance leaves no mark on a file but the capitals of its headers.
    in_money = numbers["volume"][first] * numbers["close"][first] > _MOST_TRADED
    in_money |= table.roles["volume"] == "Volume"
    for which, reading in (
        (in_money, "money, as Yahoo gives it. If it is in coins, set units = { volume = 1 }"),
        (~in_money, 'coins. If it is in money, as Yahoo gives it, set vendor = "yahoo"'),
    ):
        if names := [symbols.names[code] for code in symbols.codes[first[which]]]:
            table.notes.append(f"The volume of {listed(names, 3)} is read as {reading}.")
    return symbols.codes[first[in_money]].tolist()


def _in_coins(amount: Floats, price: Floats) -> Floats:
    return amount / np.where(price > 0, price, np.nan)
