"""Plugfolio: plugin-based backtesting that catches its own look-ahead."""

import lazy_loader

from plugfolio.home import place_compiled_code as _place_compiled_code

__version__ = "0.2.0"

_place_compiled_code()

# The public names stand in __init__.pyi and resolve on first use, so that `--help` is instant.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
