"""The `baostock` source."""

import datetime as dt
import re
from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import baostock
import pandas as pd

import plugfolio

_FIELDS = "date,code,open,high,low,close,preclose,volume,amount,adjustflag,tradestatus,pctChg,isST"
# Unadjusted prices never change, and `preclose` gives their adjustment.
_UNADJUSTED = "3"
# Shanghai's first day. Left to itself, the client starts in 2015.
_FIRST_DAY = dt.date(1990, 12, 19)
_SUCCESS = "0"


class Baostock:
    """Daily bars of Shanghai and Shenzhen shares and indices, such as 600000.SH or sz.000001."""

    def __init__(self) -> None:
        with redirect_stdout(StringIO()):
            _check(baostock.login())

    def bars(self, symbol: str, start: dt.date | None) -> pd.DataFrame:
        code, since = _code(symbol), start or _FIRST_DAY
        rows: list[list[str]] = []
        while since <= dt.date.today():
            reply = baostock.query_history_k_data_plus(
                code, _FIELDS, since.isoformat(), frequency="d", adjustflag=_UNADJUSTED
            )
            # Only the first page is taken, since the client ends in silence when it loses another.
            page = _check(reply).data
            rows += page
            if len(page) < int(reply.per_page_count):
                break
            since = dt.date.fromisoformat(page[-1][0]) + dt.timedelta(days=1)
        return pd.DataFrame(rows, columns=_FIELDS.split(",")).set_index("date")

    def close(self) -> None:
        with redirect_stdout(StringIO()):
            baostock.logout()


def _code(symbol: str) -> str:
    parts = re.fullmatch(r"(\d{6})\.(SH|SZ)|(SH|SZ)\.(\d{6})", symbol)
    if not parts:
        raise plugfolio.InputError(
            "Give six digits with their exchange, as in 600000.SH or 000001.SZ."
        )
    return f"{parts[2] or parts[3]}.{parts[1] or parts[4]}".lower()


def _check(reply: Any) -> Any:
    if reply.error_code != _SUCCESS:
        raise plugfolio.PluginError(
            f"baostock answered with error {reply.error_code}: {reply.error_msg} Run again later."
        )
    return reply
