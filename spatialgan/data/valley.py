"""The built-in downscaling problem: made daily temperatures over made mountains, given their coarse copy."""

from dataclasses import replace
from functools import cache

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from scipy import ndimage

from spatialgan.data.arrays import dataset_from_arrays
from spatialgan.data.dataset import Dataset
from spatialgan.data.town import smooth_field

SIDE, FACTOR, DAYS = 64, 8, 48
CELL_METRES = 1000
LAPSE = 0.0065  # degrees a metre
FIRST_DAY = np.datetime64("2020-03-01")


@cache
def elevation() -> np.ndarray:
    """In metres. Valleys run along the zeros of a smooth field, so they wind and branch."""
    random, shape = np.random.default_rng(11), (SIDE, SIDE)
    relief = np.tanh(np.abs(smooth_field(random, shape, 7))) + 0.3 * np.abs(smooth_field(random, shape, 2.5))
    return np.asarray(450 + 800 * ndimage.gaussian_filter(relief, 0.7) + 90 * smooth_field(random, shape, 12))


def temperatures(days: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """(days, rows, columns) in °C, and their means over coarse cells. On cold days, cold air pools in the valleys."""
    random, shape, height = np.random.default_rng(seed), (SIDE, SIDE), elevation()
    depth = np.maximum(ndimage.gaussian_filter(height, 2) - height, 0)
    fields, warmth = [], random.standard_normal()
    for _ in range(days):
        warmth = 0.5 * warmth + np.sqrt(1 - 0.5**2) * random.standard_normal()
        weather = 12 + 4 * warmth + 1.2 * smooth_field(random, shape, 14) + 0.45 * smooth_field(random, shape, 1.2)
        fields.append(weather - LAPSE * height - 0.005 * depth / (1 + np.exp(2 * warmth)))
    fine = np.stack(fields).astype(np.float32)
    return fine, fine.reshape(days, SIDE // FACTOR, FACTOR, SIDE // FACTOR, FACTOR).mean((2, 4))


@cache
def valley() -> Dataset:
    fine, coarse = temperatures(DAYS, seed=0)
    made = dataset_from_arrays(
        {"coarse_temperature": coarse, "elevation": elevation()},
        fine,
        kind="continuous",
        units="°C",
        attributes=["temperature"],
        name="Demo valley",
        transform=Affine(CELL_METRES, 0, 600_000, 0, -CELL_METRES, 5_200_000),
        crs=CRS.from_epsg(32632),
    )
    days, units = tuple(str(FIRST_DAY + day) for day in range(DAYS)), ("°C", "m")
    # A fixed identity: the last digits of the arrays may differ between machines, and runs must still resume.
    return replace(
        made,
        source="demo-downscaling",
        fingerprint="the built-in valley, version 1",
        scenes=days,
        covariates=tuple(
            replace(each, provenance="public", units=unit) for each, unit in zip(made.covariates, units, strict=True)
        ),
    )
