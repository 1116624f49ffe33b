"""A table with a row for each scene, as a covariate that is one number a scene."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from spatialgan import limits
from spatialgan.data.readers.tables import Table, plain_name, read_parts
from spatialgan.errors import DataError

KEY_NAMES = ("time", "date", "datetime", "timestamp", "scene", "tile", "name", "file", "filename", "id")


def open_column(path: Path, variable: str | None) -> xr.DataArray:
    """Rows pair by a column named as in KEY_NAMES, or else by position."""

    def is_header(row: list[str]) -> bool:
        return bool({plain_name(cell) for cell in row} & {*KEY_NAMES, plain_name(variable or "time")})

    parts = []
    for part in read_parts(path, is_header, f"column '{variable or 'time'}'"):
        parts.append(part.cells)
        limits.require_within(sum(map(len, parts)), limits.SCENES, f"The number of rows in {path.name}")
    table = Table(path.name, pd.concat(parts), part.delimiter)
    key = table.find(*KEY_NAMES)
    others = [column for column in table.cells.columns if column and column != key]
    if not variable and len(others) != 1:
        raise DataError(f"{path.name} has the columns {', '.join(others)}; choose one with 'variable'.")
    column = table.column(variable) if variable else others[0]
    keys = {"scene": _keys(table, key)} if key else {}
    return xr.DataArray(table.numbers([column])[0], keys, ["scene"], column)


def _keys(table: Table, key: str) -> np.ndarray:
    """Times, or names without their folder and extension."""
    texts = table.cells[key]
    if plain_name(key) not in KEY_NAMES[:4]:
        return np.array([re.sub(r"^.*[/\\]|\.[a-zA-Z]\w{1,3}$", "", text) for text in texts])
    times = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    if times.isna().any():
        raise DataError(
            f"{table.cell(key, times.isna().to_numpy())} is not a time like 2020-12-31 or 2020-12-31 18:00."
        )
    return np.asarray(times.dt.tz_localize(None))
