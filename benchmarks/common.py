"""What the benchmarks share: the outside data, large made data sets, and measuring a command."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import rasterio
import tomli_w
from rasterio.windows import Window

from spatialgan.data.town import LAKE, smooth_field, town

SHARED = Path(__file__).parents[2] / "shared"
BERLIN = SHARED / "data" / "berlin"
DATASET_FILE = f"""\
[target]
path = "houses.tif"

[[covariates]]
name = "landuse"
path = "landuse.tif"
kind = "categorical"

[[covariates]]
name = "road_distance"
path = "road_distance.tif"
kind = "continuous"

[forbidden]
covariate = "landuse"
classes = [{LAKE}]
"""


def write_country(folder, side):
    """The town, mirrored over and over into a grid of `side` cells, as compressed GeoTIFFs and a dataset file."""
    folder.mkdir(parents=True, exist_ok=True)
    scene, grid = town().study.mosaic, town().grid
    layers = {"landuse": (scene.covariates[0], "uint8"), "road_distance": (scene.covariates[1], "float32")}
    for name, (cells, dtype) in (layers | {"houses": (scene.total, "int16")}).items():
        strip = np.pad(cells, ((0, grid.height), (0, max(0, side - grid.width))), "symmetric")[:, :side].astype(dtype)
        profile = {"crs": grid.crs, "transform": grid.transform, "dtype": dtype, "tiled": True, "compress": "deflate"}
        with rasterio.open(folder / f"{name}.tif", "w", "GTiff", side, side, 1, zlevel=1, **profile) as raster:
            for row in range(0, side, len(strip)):
                raster.write(strip[: side - row], 1, window=Window(0, row, side, min(len(strip), side - row)))
    (folder / "dataset.toml").write_text(DATASET_FILE)
    return folder / "dataset.toml"


def write_wide(folder, side, points):
    """Twenty classes, nine continuous covariates of which two matter, and a CSV of about `points` points."""
    folder.mkdir(parents=True, exist_ok=True)
    random, grid, covariates, log_rate = np.random.default_rng(1), town().grid, [], np.zeros((side, side))
    for band in range(10):
        cells = smooth_field(random, (side, side), 6 + 3 * band).astype(np.float32)
        if band == 0:
            cells = np.digitize(cells, np.linspace(-2, 2, 19)).astype(np.uint8)
        log_rate += random.normal(size=20)[cells] if band == 0 else 0.5 * cells * (band < 3)
        profile = {"crs": grid.crs, "transform": grid.transform, "dtype": cells.dtype, "tiled": True}
        with rasterio.open(
            folder / f"{band}.tif", "w", "GTiff", side, side, 1, compress="deflate", **profile
        ) as raster:
            raster.write(cells, 1)
        covariates.append(
            {"name": f"band {band}", "path": f"{band}.tif", "kind": "continuous" if band else "categorical"}
        )
    rate = np.exp(log_rate + 0.5 * smooth_field(random, (side, side), 2)).ravel()
    places = np.divmod(np.repeat(np.arange(rate.size), random.poisson(rate * points / rate.sum())), side)
    x, y = grid.coordinates(*(each + random.random(len(each)) for each in places))
    np.savetxt(folder / "points.csv", np.column_stack([x, y]), "%.2f", ",", header="x,y", comments="")
    (folder / "dataset.toml").write_text(tomli_w.dumps({"target": {"path": "points.csv"}, "covariates": covariates}))
    return folder / "dataset.toml"


def memory_of(process):
    """Resident memory of a process and all its children, in bytes. Libraries that they share count each time."""
    total = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            total += member.memory_info().rss
    return total


def measure(label, *arguments, beside=()):
    """Run a spatialgan command, and print and return its seconds and peak gigabytes, with the processes `beside` it."""
    with tempfile.TemporaryFile() as log:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, "-m", "spatialgan", *map(str, arguments)], stdout=log, stderr=log)
        while True:
            try:
                process.wait(0.25)
                break
            except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
                peak = max(peak, sum(map(memory_of, (process, *beside))))
        seconds = time.perf_counter() - started
        if process.returncode not in (0, 1):
            log.seek(0)
            raise SystemExit(log.read().decode())
    print(f"{label:<52}{seconds:7.2f} s{peak / 1e9:7.2f} GB", flush=True)
    return seconds, peak / 1e9
