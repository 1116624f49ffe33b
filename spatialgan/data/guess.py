"""A first guess at a dataset file, from a heap of uploaded files. The user sees it and can change it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from spatialgan.data.kinds import looks_like_classes
from spatialgan.data.loading import VECTOR_SUFFIXES
from spatialgan.data.readers import tables
from spatialgan.data.readers.base import Wanted
from spatialgan.data.readers.legends import read_legend
from spatialgan.data.readers.opening import GRIDDED_SUFFIXES, open_file, variables_in
from spatialgan.data.readers.points import LONGITUDE_NAMES, X_NAMES, Y_NAMES, read_point_table
from spatialgan.data.readers.vectors import read_features
from spatialgan.data.source import Source
from spatialgan.data.spec import Kind
from spatialgan.errors import DataError

Role = Literal["target", "covariate", "forbidden", "region", "legend", "unused"]
NAME_HINTS: dict[Role, str] = {
    "region": r"region|boundary|outline|extent|study|aoi",
    "forbidden": r"mask|forbid|exclu",
    "target": r"target|count|building|house|pop|people|observ",
}


@dataclass(frozen=True)
class Guess:
    path: Path
    role: Role
    kind: Kind = "continuous"
    is_raster: bool = False
    bands: int = 1
    variables: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    options: dict[str, Any] | None = None  # more keys for its section of the dataset file
    problem: str = ""


def _hinted(path: Path, roles: Sequence[Role]) -> Role | None:
    return next((role for role in roles if re.search(NAME_HINTS[role], path.stem, re.IGNORECASE)), None)


def _guess_raster(path: Path) -> Guess:
    variables = tuple(variables_in(path))
    source = Source(open_file(path, Wanted(variable=next(iter(variables), None), third_axis="scene")))
    parts = [part[:1] for part in source.sample()]
    values = np.unique(np.concatenate([part[np.isfinite(part)] for part in parts]))
    role = _hinted(path, ("region", "forbidden") if len(values) <= 2 else ("target",)) or "covariate"
    few = len(values) <= 12 and (values == values.round()).all()
    kind: Kind = "categorical" if source.about.classified or few or looks_like_classes(parts) else "continuous"
    return Guess(path, role, kind, True, len(source.about.bands), variables if len(variables) > 1 else ())


def _guess_table(path: Path) -> Guess:
    try:
        table = read_point_table(path)
    except DataError as as_points:
        try:
            read_legend(path)
        except DataError:
            raise as_points from None
        return Guess(path, "legend")
    x, y = table.find(*X_NAMES), table.find(*Y_NAMES)
    options = {
        "x": x,
        "y": y,
        "weight": table.find("weight", "count"),
        "crs": "EPSG:4326" if x == table.find(*LONGITUDE_NAMES) else None,
    }
    return Guess(path, "target", columns=tuple(table.cells.columns), options=options)


def guess_file(path: Path) -> Guess:
    suffix = path.suffix.lower()
    try:
        if suffix in GRIDDED_SUFFIXES:
            return _guess_raster(path)
        if suffix in tables.SUFFIXES:
            return _guess_table(path)
        if suffix in VECTOR_SUFFIXES:
            found = read_features(path)
            if any("Polygon" in shape.geom_type for shape in found.geometries[:20] if shape):
                return Guess(
                    path,
                    _hinted(path, ("forbidden",))
                    or ("forbidden" if re.search("water|lake", path.stem, re.I) else "region"),
                )
            return Guess(path, "target", columns=tuple(found.fields.cells.columns))
    except DataError as error:
        return Guess(path, "unused", problem=str(error))
    return Guess(path, "unused")


def guess_roles(paths: Sequence[Path]) -> list[Guess]:
    """Only one file can be the target, the region or the forbidden mask: the one with the shortest name."""
    guesses, taken = [], set()
    for guess in sorted(map(guess_file, paths), key=lambda guess: (len(guess.path.stem), guess.path.name)):
        guesses.append(replace(guess, role="unused") if guess.role in taken else guess)
        taken |= {guess.role} - {"covariate", "legend"}
    order = ["target", "covariate", "legend", "forbidden", "region", "unused"]
    return sorted(guesses, key=lambda guess: (order.index(guess.role), guess.kind, guess.path.name))


def legend_for(covariate: Path, legends: Sequence[Path], only_categorical: bool) -> Path | None:
    """The legend whose name starts like the covariate's, or the only one for the only categorical covariate."""
    alike = [
        legend
        for legend in legends
        if re.split(r"[\W_]", legend.stem.lower())[0] == re.split(r"[\W_]", covariate.stem.lower())[0]
    ]
    return next(iter(alike or (legends if only_categorical and len(legends) == 1 else ())), None)
