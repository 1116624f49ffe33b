"""Seconds and peak memory for a long stack, a folder of tiles, many points and many covariates, with start-up."""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import tomli_w
from numpy.lib.format import open_memmap
from PIL import Image
from pyarrow import csv

from benchmarks.common import measure, write_country
from spatialgan.data.town import smooth_field, town

SIDE, TILE, KINDS = 512, 64, 16


def write_dataset(folder, target, *covariates):
    (folder / "dataset.toml").write_text(tomli_w.dumps({"target": target, "covariates": covariates}))
    return folder / "dataset.toml"


def write_stack(folder, gigabytes):
    """A continuous target and a copy of it that is 8 times coarser, over time."""
    import netCDF4

    random, scenes = np.random.default_rng(0), max(2, round(gigabytes * 1e9 / (4 * SIDE**2)))
    fields = np.array([smooth_field(random, (SIDE, SIDE), 12) for _ in range(KINDS)], np.float32)
    detail = np.array([0.3 * smooth_field(random, (SIDE, SIDE), 1.5) for _ in range(KINDS + 1)], np.float32)
    coarse = open_memmap(folder / "coarse.npy", "w+", np.float32, (scenes, SIDE // 8, SIDE // 8))
    with netCDF4.Dataset(folder / "fine.nc", "w") as file:
        for name, size in (("time", scenes), ("y", SIDE), ("x", SIDE)):
            file.createDimension(name, size)
        file.createVariable("time", "i4", ("time",)).units = "hours since 2000-01-01"
        file["time"][:] = np.arange(scenes)
        fine = file.createVariable("t", "f4", ("time", "y", "x"), fill_value=False)
        for scene in range(scenes):
            fine[scene] = cells = 280 + fields[scene % KINDS] + detail[scene % (KINDS + 1)]
            coarse[scene] = cells.reshape(SIDE // 8, 8, SIDE // 8, 8).mean((1, 3))
    coarse.flush()
    covariate = {"name": "coarse", "path": "coarse.npy", "kind": "continuous"}
    return write_dataset(folder, {"path": "fine.nc", "kind": "continuous"}, covariate)


def write_tiles(folder, count):
    """As pix2pix keeps them: classes in colour on the left, counts in grey on the right."""
    scene, random = town().study.mosaic, np.random.default_rng(0)
    palette = random.integers(0, 256, (6, 3)).astype(np.uint8)
    classes, counts = palette[scene.covariates[0].astype(int)], np.repeat(scene.total[..., None], 3, 2).astype(np.uint8)
    (folder / "train").mkdir()
    for number, (row, column) in enumerate(random.integers(0, len(counts) - TILE, (count, 2))):
        part = np.s_[row : row + TILE, column : column + TILE]
        Image.fromarray(np.hstack([classes[part], counts[part]])).save(folder / f"train/{number}.png", compress_level=1)
    covariate = {"name": "landuse", "path": "train/*.png", "half": "left", "kind": "categorical"}
    return write_dataset(folder, {"path": "train/*.png", "half": "right", "kind": "count"}, covariate)


def write_points(folder, count):
    write_country(folder, 4000)
    random, schema = np.random.default_rng(0), pa.schema({"id": pa.int64(), "x": pa.float64(), "y": pa.float64()})
    with csv.CSVWriter(folder / "points.csv", schema) as file:
        for ids in np.array_split(np.arange(count), count // 1_000_000 + 1):
            x, y = town().grid.coordinates(*random.uniform(0, 4000, (2, len(ids))))
            file.write(pa.table([ids, x.round(2), y.round(2)], schema=schema))
    covariate = {"name": "landuse", "path": "landuse.tif", "kind": "categorical"}
    return write_dataset(folder, {"path": "points.csv"}, covariate)


def write_covariates(folder, count):
    random = np.random.default_rng(0)
    fields = np.array([smooth_field(random, (300, 300), 3 + band % 9) for band in range(count)], np.float32)
    rate = np.exp(0.5 * fields[:3].sum(0))
    np.save(folder / "fields.npy", fields)
    np.save(folder / "counts.npy", random.poisson(rate))
    np.save(folder / "samples.npy", random.poisson(rate, (8, *rate.shape)))
    bands = ({"name": f"band {at}", "path": "fields.npy", "band": at + 1, "kind": "continuous"} for at in range(count))
    return write_dataset(folder, {"path": "counts.npy", "kind": "count"}, *bands)


def check_train_diagnose(data):
    measure("check", "check", data)
    measure("train, 100 steps", "train", data, "--out", data.parent / "run", "--steps", 100)
    measure("diagnose", "diagnose", data.parent / "run" / "model.safetensors", "--data", data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=10, help="of the stack; 0 leaves it out")
    parser.add_argument("--tiles", type=int, default=10_000)
    parser.add_argument("--points", type=int, default=20_000_000)
    parser.add_argument("--covariates", type=int, nargs="*", default=[10, 50])
    sizes = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPATIALGAN_WORKSPACE"] = scratch

        def folder(title):
            print(f"\n{title}", flush=True)
            return Path(tempfile.mkdtemp(dir=scratch))

        if sizes.gigabytes:
            check_train_diagnose(write_stack(folder(f"A netCDF stack of {sizes.gigabytes:g} GB"), sizes.gigabytes))
        if sizes.tiles:
            check_train_diagnose(write_tiles(folder(f"{sizes.tiles:,} PNG tiles of {TILE} cells"), sizes.tiles))
        if sizes.points:
            measure("check", "check", write_points(folder(f"{sizes.points:,} points in a CSV file"), sizes.points))
        for count in sizes.covariates:
            data = write_covariates(folder(f"{count} covariates"), count)
            measure("check", "check", data)
            measure("diagnose --ensemble", "diagnose", "--ensemble", data.with_name("samples.npy"), "--data", data)


if __name__ == "__main__":
    main()
