"""JSON that every parser accepts, from the values that numpy, pandas and plotly hand out."""

import json
from functools import partial
from typing import Any

from plotly.utils import PlotlyJSONEncoder


class _Encoder(PlotlyJSONEncoder):
    def default(self, value: object) -> Any:
        # One odd value in a plugin's exhibit must not cost the study its files.
        try:
            return super().default(value)
        except TypeError:
            return str(value)


dumps = partial(json.dumps, cls=_Encoder, separators=(",", ":"), skipkeys=True)


def plain(value: object) -> Any:
    """`value` as it reads back: NaN and infinity are None, and what JSON lacks is its text."""
    return json.loads(dumps(value))
