"""A first guess at a dataset file, from a heap of uploaded files. The user sees it and can change it."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import numpy as np

from spatialgan.data import paths
from spatialgan.data.kinds import looks_like_classes
from spatialgan.data.loading import SIDECAR_SUFFIXES, VECTOR_SUFFIXES
from spatialgan.data.readers import tables
from spatialgan.data.readers.base import About, Wanted
from spatialgan.data.readers.legends import read_legend_with_colours
from spatialgan.data.readers.opening import GRIDDED_SUFFIXES, open_file, open_folder, variables_in
from spatialgan.data.readers.points import LONGITUDE_NAMES, X_NAMES, Y_NAMES, read_point_table
from spatialgan.data.readers.vectors import read_features
from spatialgan.data.source import Source
from spatialgan.errors import DataError, OpenQuestionError

Role = Literal["target", "covariate", "forbidden", "region", "legend", "unused"]
Row = dict[str, Any]  # a section of a dataset file, with its `role`
NAME_HINTS = {
    "region": r"region|boundary|outline|extent|study|aoi",
    "forbidden": r"mask|forbid|exclu",
    "target": r"target|count|building|house|pop|people|observ|fine|truth|high.?res|(^|[\W_])(hr|y|b)($|[\W_])",
}
FEWEST_LOOSE_TILES = 16  # fewer numbered files outside a folder of their own are more often bands than scenes
MOST_SERIES, MOST_ROWS_A_FILE = 4, 16


def is_sidecar(name: str) -> bool:
    return name.lower().endswith((*SIDECAR_SUFFIXES, ".aux.xml"))


def sources_in(folder: Path) -> dict[str, list[Path]]:
    """What a dataset file would name, with its files: a file, a Zarr folder, or tiles as a path with a `*`."""
    sources: dict[str, list[Path]] = defaultdict(list)
    alike: dict[tuple[PurePosixPath, str], list[Path]] = defaultdict(list)
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        name = PurePosixPath(file.relative_to(folder).as_posix())
        if store := next((parent for parent in name.parents if parent.suffix.lower() == ".zarr"), None):
            sources[str(store)].append(file)
        elif not name.name.startswith("."):
            alike[name.parent, name.suffix.lower()].append(file)
    for (parent, suffix), files in alike.items():
        series = defaultdict(list)
        for file in files:
            series[re.sub(r"\d(.*\d)?", "*", file.stem) + suffix].append(file)
        if len(series) > MOST_SERIES and len(files) >= FEWEST_LOOSE_TILES and parent.name:
            series = defaultdict(list, {f"*{suffix}": files})
        for pattern, members in series.items():
            others = (other for other in files if other not in set(members)) if len(series) > 1 else ()
            distinct = "*" in pattern and not any(other.match(pattern) for other in others)
            many = len(members) >= (2 if parent.name else FEWEST_LOOSE_TILES)
            if distinct and many and (suffix in GRIDDED_SUFFIXES or is_sidecar(members[0].name)):
                sources[str(parent / pattern)] = members
            else:
                sources.update({str(parent / file.name): [file] for file in members})
    return dict(sources)


@dataclass(frozen=True)
class Contents:
    """What a source holds, for a form's pickers."""

    sort: Literal["grid", "table", "points", "polygons", "legend", "other"]
    variables: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    about: About | None = None
    classified: bool = False
    is_mask: bool = False
    problem: str = ""


def contents_of(folder: Path, source: str, variable: str | None = None) -> Contents:
    try:
        files = paths.locate(source, folder, confined=True)
        path = next(iter(files.values()))
        if path.suffix.lower() in GRIDDED_SUFFIXES:
            return _grid(files, source, variable)
        if path.suffix.lower() in tables.SUFFIXES:
            return _table(path)
        if path.suffix.lower() in VECTOR_SUFFIXES:
            features = read_features(path)
            outlines = any("Polygon" in shape.geom_type for shape in features.geometries[:20] if shape)
            return Contents("polygons" if outlines else "points", columns=tuple(features.fields.cells.columns))
    except DataError as error:
        return Contents("other", problem=str(error))
    return Contents("other")


def _grid(files: paths.Files, source: str, variable: str | None) -> Contents:
    variables = tuple(variables_in(next(iter(files.values()))))
    wanted = Wanted(variable=variable if variable in variables else next(iter(variables), None), third_axis="scene")
    try:
        cells = Source(open_folder(files, source, wanted) if "*" in source else open_file(files[""], wanted))
        parts = [part[:1] for part in cells.sample()]
    except DataError as error:  # another variable may still be read, and the form asks what is open
        return Contents("grid", variables, problem="" if isinstance(error, OpenQuestionError) else str(error))
    values = np.unique(np.concatenate([part[np.isfinite(part)] for part in parts]))
    few = len(values) <= 12 and (values == values.round()).all()
    classified = bool(cells.about.classified or few or looks_like_classes(parts))
    return Contents("grid", variables, (), cells.about, classified, is_mask=len(values) <= 2)


def _table(path: Path) -> Contents:
    """Points if it has coordinates by a usual name; else a legend if it reads as one; else points by other names."""
    for read in (read_point_table, read_legend_with_colours):
        try:
            table = read(path)
        except DataError:
            continue
        return (
            Contents("table", columns=tuple(table.cells.columns))
            if isinstance(table, tables.Table)
            else Contents("legend")
        )
    table = tables.read_table(path, lambda row: sum(map(bool, row)) > 1, "header with two columns or more")
    return Contents("table", columns=tuple(table.cells.columns))


def _hinted(name: str, *roles: str) -> str | None:
    return next((role for role in roles if re.search(NAME_HINTS[role], name, re.IGNORECASE)), None)


def _point_keys(columns: Sequence[str]) -> Row:
    def named(*names: str) -> str | None:
        return next((column for name in names for column in columns if tables.plain_name(column) == name), None)

    x = named(*X_NAMES) or next((column for column in columns if column.lower().endswith("x")), None)
    y = named(*Y_NAMES) or next((column for column in columns if column.lower().endswith("y")), None)
    crs = "EPSG:4326" if x and x == named(*LONGITUDE_NAMES) else None
    return {"x": x, "y": y, "weight": named("weight", "count"), "crs": crs}


def _grid_rows(contents: Contents, source: str, variable: str | None) -> list[Row]:
    path = PurePosixPath(source)
    name = variable or path.stem.replace("*", "").strip("_- ") or path.parent.name
    hinted = _hinted(name, *(("region", "forbidden") if contents.is_mask else ("target",)))
    row: Row = {"path": source, "variable": variable, "name": name, "role": hinted or "covariate"}
    about, kind = contents.about, "categorical" if contents.classified else "continuous"
    if about and about.picture and "*" in source and about.grid.width == 2 * about.grid.height:  # as pix2pix has pairs
        return [
            row | {"role": "target", "half": "right"},
            row | {"role": "covariate", "half": "left", "name": "condition", "kind": "continuous"},
        ]
    if hinted:
        return [row]
    if not about or about.picture or len(about.bands) == 1:
        return [row | {"kind": "continuous" if about and len(about.bands) > 1 else kind}]
    bands = range(1, min(len(about.bands), MOST_ROWS_A_FILE) + 1)
    return [row | {"kind": kind, "band": band, "name": f"{name}_{band}"} for band in bands]


def _rows(folder: Path, source: str) -> list[Row]:
    contents = contents_of(folder, source)
    if contents.sort == "grid" and len(contents.variables) > 1:
        named = {name: contents_of(folder, source, name) for name in contents.variables[:MOST_ROWS_A_FILE]}
        readable = {name: each for name, each in named.items() if not each.problem}
        rows = [row for name, each in readable.items() for row in _grid_rows(each, source, name)]
        return rows or [{"path": source, "role": "unused"}]
    if contents.sort == "grid" and not contents.problem:
        return _grid_rows(contents, source, None)
    outline = "forbidden" if re.search(f"{NAME_HINTS['forbidden']}|water|lake", source, re.IGNORECASE) else "region"
    role = {"table": "target", "points": "target", "legend": "legend", "polygons": outline}.get(contents.sort, "unused")
    return [{"path": source, "role": role} | (_point_keys(contents.columns) if contents.sort == "table" else {})]


def first_rows(folder: Path, sources: Sequence[str], taken: Collection[str] = ()) -> list[Row]:
    """Only one can be the target, the region or the forbidden mask: the one with the shortest name."""
    rows, single = [], {"target", "region", "forbidden"}
    given = single & set(taken)
    for source in sorted(sources, key=lambda name: (len(PurePosixPath(name).stem), name)):
        for row in _rows(folder, source):
            rows.append(row | {"role": "unused"} if row["role"] in given else row)
            given |= single & {row["role"]}
    order = ["target", "covariate", "legend", "forbidden", "region", "unused"]
    return sorted(rows, key=lambda row: (order.index(row["role"]), row.get("kind", ""), row["path"]))


def legend_for(covariate: Path, legends: Sequence[Path], only_categorical: bool) -> Path | None:
    """The legend whose name starts like the covariate's, or the only one for the only categorical covariate."""
    alike = [
        legend
        for legend in legends
        if re.split(r"[\W_]", legend.stem.lower())[0] == re.split(r"[\W_]", covariate.stem.lower())[0]
    ]
    return next(iter(alike or (legends if only_categorical and len(legends) == 1 else ())), None)
