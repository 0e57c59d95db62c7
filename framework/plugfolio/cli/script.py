"""`plugfolio script`. It imports little, so that a small script starts as fast as under Python."""

import sys
from collections.abc import Sequence
from pathlib import Path

import plugfolio
from plugfolio.errors import InputError


def run_script(
    file: str,
    arguments: Sequence[str],
    out: Path | None = None,
    rules: str = "auto",
    slow: bool = False,
) -> None:
    """Run the script, report on it if there is a folder for that, and exit as the script did."""
    from plugfolio.scripts.runner import as_main, execute

    arguments, out = _take_out(arguments, out)
    with as_main(file, arguments, fast=not slow) as module:
        if out is None:
            sys.exit(execute(module))
        from plugfolio.result.files import check_folder
        from plugfolio.scripts.log import ScriptLog

        # The script may change the working folder.
        check_folder(out := out.expanduser().absolute())
        if rules != "auto":
            # A misspelt name should not wait for the end of a long run.
            plugfolio.Account.of(rules=rules)
        log = ScriptLog()
        with log.recording(plots=out):
            if status := execute(module):
                sys.exit(status)
            sys.stdout.flush()
            from plugfolio.scripts.report import report_on

            report_on(log, Path(module.__file__ or ""), arguments, rules, out)
    sys.exit(0)


def _take_out(arguments: Sequence[str], out: Path | None) -> tuple[list[str], Path | None]:
    """The script's arguments, less our --out. If that came before the file, all are its own."""
    theirs = list(arguments)
    places = [n for n, word in enumerate(theirs) if word.partition("=")[0] == "--out"]
    if out is not None or not places:
        return theirs, out
    _, joined, folder = theirs.pop(places[-1]).partition("=")
    if not joined and places[-1] < len(theirs):
        folder = theirs.pop(places[-1])
    if not folder:
        raise InputError("--out needs a folder, as in: plugfolio script FILE --out report")
    return theirs, Path(folder)
