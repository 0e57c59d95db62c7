"""Where Plugfolio keeps files between runs."""

import atexit
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """For what can be computed again."""
    home = os.environ.get("PLUGFOLIO_HOME")
    return Path(home, "cache") if home else platformdirs.user_cache_path("plugfolio")


def records_folder() -> Path:
    """For what must last, such as the trial log."""
    home = os.environ.get("PLUGFOLIO_HOME")
    return Path(home, "records") if home else platformdirs.user_data_path("plugfolio")


def place_compiled_code() -> None:
    """Give numba a folder for its cache where Plugfolio's own is read-only.

    It refuses to compile without one, so with no writable home it gets a temporary folder.
    """
    if os.access(Path(__file__).parent, os.W_OK) or os.environ.get("NUMBA_CACHE_DIR"):
        return
    folder = cache_folder().absolute() / "compiled"
    with suppress(OSError):
        folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(exist_ok=True)
    if not os.access(folder, os.W_OK):
        folder = Path(tempfile.mkdtemp(prefix="plugfolio-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.environ["NUMBA_CACHE_DIR"] = str(folder)
    if numba := sys.modules.get("numba"):
        numba.config.reload_config()
