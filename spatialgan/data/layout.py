"""How the target's file names and orders things, so that samples can be written the same way."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from spatialgan.data.grid import Grid
from spatialgan.data.pairing import Pairing
from spatialgan.data.readers.base import About, Axis, Coordinate


@dataclass(frozen=True)
class Layout:
    variable: str | None
    attributes: Mapping[str, Any]  # units, long_name and standard_name
    # ([scene,] [band,] row, column). Rows are as stored, so south first where the grid is `south_up`;
    # scenes are those of the data set, in its order.
    coordinates: Mapping[Axis, Coordinate]
    columns_first: bool = False  # the file stores (column, row)


def layout_of(lead: About, grid: Grid, pairing: Pairing, scenes: Coordinate | None, target: About | None) -> Layout:
    """`lead` is what set the grid, and `scenes` the scene coordinate of the first variable that has one."""
    coordinates: dict[Axis, Coordinate] = {}
    if scenes is not None:
        coordinates["scene"] = scenes
    elif len(pairing.labels) > 1:
        dated = pairing.times is not None
        coordinates["scene"] = Coordinate(
            "time" if dated else "scene", np.array(pairing.times or pairing.labels, "M8[s]" if dated else str)
        )
    if target and len(target.bands) > 1:
        coordinates["band"] = target.coordinates.get("band") or Coordinate("band", np.array(target.bands))
    own = lead.coordinates if (lead.grid.whole, lead.grid.south_up) == (grid.whole, grid.south_up) else {}
    for axis, plain in zip(("row", "column"), _plain_coordinates(grid), strict=True):
        coordinates[axis] = own.get(axis, plain)  # type: ignore[call-overload, index]
    order = [axis for axis in own if axis in ("row", "column")]
    variable, attributes = (target.variable, target.attributes) if target else (None, {})
    return Layout(variable, attributes, coordinates, order[:1] == ["column"])


def _plain_coordinates(grid: Grid) -> tuple[Coordinate, Coordinate]:
    if not grid.located or grid.transform.b or grid.transform.d:
        return Coordinate("y"), Coordinate("x")
    y = grid.coordinates(np.arange(grid.height) + 0.5, 0.5)[1][:: -1 if grid.south_up else 1]
    x = grid.coordinates(0.5, np.arange(grid.width) + 0.5)[0]
    if grid.in_degrees:
        return (
            Coordinate("latitude", y, {"standard_name": "latitude", "units": "degrees_north"}),
            Coordinate("longitude", x, {"standard_name": "longitude", "units": "degrees_east"}),
        )
    units = {"units": grid.crs.linear_units.replace("metre", "m")} if grid.crs else {}
    return (
        Coordinate("y", y, {"standard_name": "projection_y_coordinate", "axis": "Y"} | units),
        Coordinate("x", x, {"standard_name": "projection_x_coordinate", "axis": "X"} | units),
    )
