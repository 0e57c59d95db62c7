"""Finds output that rests on a file which the plugin reads as it works, such as a saved model.

Linux counts the bytes that each thread reads. Elsewhere nothing is found.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from plugfolio.errors import PlugfolioError
from plugfolio.walkforward.audit import Auditor
from plugfolio.walkforward.outside import doubt

_COUNTS = Path("/proc/thread-self/io")
# A few settings fit in this, and no pickled model does.
_BYTES_OF_SETTINGS = 300
# Libraries ask the system how many cores it has, in many reads no longer than this.
_BYTES_OF_A_QUERY = 32
_SYSTEM_FOLDERS = ("/proc/", "/sys/")


def probe_reads(auditor: Auditor, who: str) -> None:
    """If it reads more than settings and what it wrote itself, run it with no file to be had."""
    last = len(auditor.panel.market) - 1
    # The first run may only be importing something.
    if not (_COUNTS.exists() and _reads_data(auditor, last) and _reads_data(auditor, last)):
        return
    try:
        with _no_files():
            outputs = dict(auditor.run(auditor.panel, last))
        rests_on_it = auditor.any_differs(outputs, last)
    except PlugfolioError as error:
        rests_on_it = not str(getattr(error.__cause__, "filename", "")).startswith(_SYSTEM_FOLDERS)
    if rests_on_it:
        doubt(auditor.findings, who, "reads a file or a database that its output rests on")


def _reads_data(auditor: Auditor, last: int) -> bool:
    before = _bytes_taken_in()
    with suppress(PlugfolioError):
        dict(auditor.run(auditor.panel, last))
    return _bytes_taken_in() - before > _BYTES_OF_SETTINGS


def _bytes_taken_in() -> int:
    pairs = (line.split(": ") for line in _COUNTS.read_text().splitlines())
    counts = {name: int(count) for name, count in pairs}
    return counts["rchar"] - counts["wchar"] - _BYTES_OF_A_QUERY * counts["syscr"]


@contextmanager
def _no_files() -> Iterator[None]:
    import resource  # Windows has no such module.

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
