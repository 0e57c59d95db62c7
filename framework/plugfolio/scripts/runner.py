"""Runs a script's file as Python would, with our Cerebro in the place of backtrader's."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import backtrader as bt

from plugfolio.engine.adapter.fast.cerebro import StockCerebro
from plugfolio.errors import InputError
from plugfolio.scripts.cerebro import Cerebro


class _AnyCerebro(type(Cerebro)):  # type: ignore[misc]
    """A strategy finds its Cerebro by `isinstance(..., bt.Cerebro)`, which must pass for any."""

    def __instancecheck__(cls, instance: Any) -> bool:
        if cls in (StandIn, SlowStandIn):
            return isinstance(instance, StockCerebro)
        return super().__instancecheck__(instance)


class StandIn(Cerebro, metaclass=_AnyCerebro):
    """What `bt.Cerebro` is while the script runs."""


class SlowStandIn(StandIn):
    params = (("fast", False),)


@contextmanager
def as_main(file: str, arguments: Sequence[str], fast: bool = True) -> Iterator[ModuleType]:
    """Make an empty `__main__` for the script, and put everything back afterwards."""
    if not Path(file).is_file():
        raise InputError(f"There is no file {file}. Give the path of a backtrader script.")
    module = ModuleType("__main__")
    module.__file__ = str(Path(file).absolute())
    before = sys.modules["__main__"], sys.argv, sys.path[:], bt.Cerebro
    # A worker that is spawned, as on Windows and macOS, knows the script by the second name.
    sys.modules["__main__"] = sys.modules["__mp_main__"] = module
    sys.argv = [file, *arguments]
    sys.path.insert(0, str(Path(file).resolve().parent))
    bt.Cerebro = bt.cerebro.Cerebro = StandIn if fast else SlowStandIn
    try:
        yield module
    finally:
        sys.modules["__main__"], sys.argv, sys.path[:], bt.Cerebro = before
        sys.modules["__mp_main__"], bt.cerebro.Cerebro = sys.modules["__main__"], bt.Cerebro


def execute(module: ModuleType) -> Any:
    """Run the script, and return its exit status. An error in it is shown as Python shows it."""
    file = module.__file__ or ""
    try:
        exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except SystemExit as stopped:
        return stopped.code
    except Exception as error:
        theirs = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(theirs), theirs)
        return 1
    return 0
