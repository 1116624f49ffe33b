"""Keeping the counts of a long table of points in the workspace, so that only the first command reads it."""

import json
import os
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from spatialgan.data.grid import Grid
from spatialgan.data.layers import PointLayer
from spatialgan.data.readers.base import TABLE_SUFFIXES
from spatialgan.data.readers.points import PointTarget, read_points
from spatialgan.data.spec import TargetSpec
from spatialgan.errors import OutputError
from spatialgan.storage import file_hash, fingerprint, replacing, workspace_folder

LONG_TABLE_BYTES = 2**24
KEPT_TABLES = 4
FORMAT = "1"  # changes when tables are read or kept differently


def counted_points(path: Path, spec: TargetSpec, grid: Grid) -> PointTarget:
    """Commands name a workspace. A call from Python writes nothing unless its caller names one."""
    is_long = path.suffix.lower() in TABLE_SUFFIXES and path.stat().st_size >= LONG_TABLE_BYTES
    if not (is_long and os.environ.get("SPATIALGAN_WORKSPACE")):
        return read_points(path, spec, grid)
    place = repr((grid.whole, tuple(grid.transform), grid.crs and grid.crs.to_wkt(), grid.uneven))
    key = fingerprint(FORMAT, file_hash(path), spec.model_dump_json(), place)
    kept = workspace_folder() / "points" / f"{key}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(kept) as arrays:
        bands, dropped, notes = json.loads(str(arrays["about"]))
        layer = PointLayer(grid, arrays["places"], arrays["weights"], arrays["bands"], len(bands))
        return PointTarget(layer, tuple(bands), dropped, tuple(notes))
    points = read_points(path, spec, grid)
    layer, about = points.layer, json.dumps([points.bands, points.dropped, points.notes])
    with suppress(OutputError, OSError):  # a full disk costs only time
        with replacing(kept) as partial:
            np.savez(partial, places=layer.places, weights=layer.weights, bands=layer.bands, about=about)
        for old in sorted(kept.parent.glob("[!.]*.npz"), key=lambda each: each.stat().st_mtime)[:-KEPT_TABLES]:
            old.unlink()
    return points
