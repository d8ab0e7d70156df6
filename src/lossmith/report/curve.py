"""`Curve`: metrics at each of many thresholds."""

from typing import Any

import numpy as np

from lossmith.frameworks import require
from lossmith.inputs.columns import Array
from lossmith.report.rows import called
from lossmith.report.text import Grid, as_text, group_name, number

_MOST_LINES = 20


class Curve(dict[str, Array]):
    """An array for each column: any ``"group"``, then ``"threshold"``, then each metric."""

    def __missing__(self, key: object) -> Array:
        """A metric stands for its name, and a name needs its parameters only if there are two."""
        name = str(key)
        found = called(name, self)
        if len(found) != 1:
            raise KeyError(f"The curve has no column {name!r}. It has {', '.join(self)}.")
        return self[found[0]]

    @property
    def rows(self) -> list[dict[str, Any]]:
        lines = zip(*(x.tolist() for x in self.values()), strict=True)
        return [dict(zip(self, line, strict=True)) for line in lines]

    def to_pandas(self) -> Any:
        return require("pandas").DataFrame(self)

    def to_polars(self) -> Any:
        pl = require("polars")
        columns = {k: list(map(group_name, x)) if k == "group" else x for k, x in self.items()}
        return pl.DataFrame(columns)

    def __repr__(self) -> str:
        length = len(self["threshold"])
        shown = np.linspace(0, length - 1, min(length, _MOST_LINES)).round().astype(int)
        cells = (map(group_name if k == "group" else number, x[shown]) for k, x in self.items())
        grid = Grid(list(self), list(zip(*cells, strict=True)), names=int("group" in self))
        return as_text([grid, [f"{len(shown)} of {length:,} rows"] * (length > len(shown))])
