"""Files and small networks for the tests."""

import io
import subprocess
import sys
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import numpy as np
import pytest
import rasterio
import tomli_w
import torch
from affine import Affine
from torch import nn

from spatialgan import cli
from spatialgan.data.arrays import dataset_from_arrays
from spatialgan.data.town import HOUSES_PER_CELL, LEGEND, smooth_field, town

ORIGIN = (500_000, 5_500_000)
TOWN_CARD = {
    "tile": 64,
    "inputs": [
        {"covariate": "landuse", "classes": [1, 2, 3, 4, 5]},
        {"covariate": "road_distance", "mean": 700.0, "std": 600.0},
    ],
    "output": {"kind": "rate"},
}


def north_up(cell=100, origin=ORIGIN):
    return Affine(cell, 0, origin[0], 0, -cell, origin[1])


def write_raster(path, cells, transform=None, crs="EPSG:32632", driver="GTiff", **profile):
    cells = np.asarray(cells).reshape(-1, *np.shape(cells)[-2:])
    count, height, width = cells.shape
    with rasterio.open(
        path, "w", driver, width, height, count, crs, transform or north_up(), cells.dtype, **profile
    ) as raster:
        raster.write(cells)
    return path


def read_raster(path):
    with rasterio.open(path) as raster:
        return raster.read()


def write_toml(path, **content):
    path.write_text(tomli_w.dumps(content))
    return path


def covariate(name, kind="continuous", **more):
    return {"name": name, "path": f"{name}.tif", "kind": kind} | more


def write_town(folder, target=True):
    folder.mkdir(exist_ok=True)
    scene, transform = town().study.mosaic, town().grid.transform
    write_raster(folder / "landuse.tif", scene.covariates[0].astype("uint8"), transform)
    write_raster(folder / "road_distance.tif", scene.covariates[1], transform)
    write_raster(folder / "houses.tif", scene.total.astype("int16"), transform)
    write_raster(folder / "lake_mask.tif", scene.forbidden.astype("uint8"), transform)
    (folder / "landuse_legend.csv").write_text(
        "code,label\n" + "".join(f"{code},{name}\n" for code, name in LEGEND.items())
    )
    covariates = [covariate("landuse", "categorical", legend="landuse_legend.csv"), covariate("road_distance")]
    sections = {"covariates": covariates, "forbidden": {"path": "lake_mask.tif"}}
    return write_toml(folder / "dataset.toml", **sections, **({"target": {"path": "houses.tif"}} if target else {}))


def made_counts(kind):
    """Clumped counts that rise with one covariate: "fractional", "two bands" or "sparse"."""
    random = np.random.default_rng(50)
    cause, clumps = (smooth_field(random, (192, 192), width) for width in (4, 1.5))
    rate = np.exp(0.8 * cause + 0.4 * clumps)
    counts = {
        "fractional": lambda: rate * random.gamma(2, 1, rate.shape),
        "two bands": lambda: random.poisson([rate, 2 * np.sqrt(rate)]),
        "sparse": lambda: random.poisson(rate / 8),
    }
    return dataset_from_arrays({"cause": cause}, counts[kind](), kind="count")


def run_command(*arguments, **options):
    command = [sys.executable, "-m", "spatialgan", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)


def run_here(*arguments):
    """`run_command` in this process, which has its imports behind it."""
    out, err, command = io.StringIO(), io.StringIO(), ["spatialgan", *map(str, arguments)]
    with mock.patch("sys.argv", command), redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as end:
        cli.main()
    return subprocess.CompletedProcess(command, end.value.code, out.getvalue(), err.getvalue())


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


class TownProcess(nn.Module):
    """The town's true relation, for the channels of TOWN_CARD, mixed with a constant by `use`."""

    def __init__(self, use=1.0, clumping=0.6):
        super().__init__()
        self.levels = nn.Parameter(torch.tensor(list(HOUSES_PER_CELL.values())).view(1, 5, 1, 1))
        self.use, self.clumping = use, clumping

    def forward(self, condition, noise):
        metres = (condition[:, 5:] * 600 + 700).clamp(min=0)
        rate = (condition[:, :5] * self.levels).sum(1, keepdim=True) * (0.2 + 1.3 * torch.exp(-metres / 300))
        field = 5 * nn.functional.avg_pool2d(noise, 5, 1, 2)
        return (self.use * rate + (1 - self.use) * 0.85).clamp(min=0) * torch.exp(
            self.clumping * field - self.clumping**2 / 2
        )


def export_onnx(module, path, *inputs, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        preserved = {"training": torch.onnx.TrainingMode.PRESERVE, "do_constant_folding": False}
        torch.onnx.export(module, inputs, path, dynamo=False, **preserved, **options)
    write_toml(path.with_suffix(".toml"), **TOWN_CARD)
    return path


def export_town_process(path, **options):
    return export_onnx(TownProcess(**options), path, torch.zeros(1, 6, 64, 64), torch.zeros(1, 1, 64, 64))
