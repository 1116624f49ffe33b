"""The built-in town: a made place whose true relation between covariates and houses is known."""

from dataclasses import replace
from functools import cache

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from scipy import ndimage

from spatialgan.data.arrays import dataset_from_arrays
from spatialgan.data.dataset import Dataset

SIDE = 256
CELL_METRES = 50
LAKE, FOREST, FIELDS, SUBURB, CENTRE = 1, 2, 3, 4, 5
LEGEND = {LAKE: "lake", FOREST: "forest", FIELDS: "fields", SUBURB: "suburb", CENTRE: "centre"}
HOUSES_PER_CELL = {LAKE: 0.0, FOREST: 0.08, FIELDS: 0.5, SUBURB: 3.5, CENTRE: 9.0}
VILLAGES = (
    (0.17, 0.2, 0.05),
    (0.2, 0.8, 0.065),
    (0.82, 0.17, 0.06),
    (0.85, 0.8, 0.05),
    (0.52, 0.09, 0.03),
    (0.9, 0.48, 0.03),
)
CENTRE_PLACE = (0.5, 0.5, 0.17)  # row, column and radius, as shares of the side


def smooth_field(random: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """Gaussian noise of unit variance that is correlated over about `scale` cells."""
    rim = int(3 * scale) + 1
    noise = random.standard_normal((shape[0] + 2 * rim, shape[1] + 2 * rim))
    spectrum = ndimage.fourier_gaussian(np.fft.rfft2(noise), scale, noise.shape[1])
    return np.fft.irfft2(spectrum, noise.shape)[rim:-rim, rim:-rim] * 2 * scale * np.sqrt(np.pi)


def true_rate(landuse: np.ndarray, road_distance: np.ndarray) -> np.ndarray:
    """Expected houses per cell: a level per class, falling with the distance to a road in metres."""
    level = np.array([0.0, *HOUSES_PER_CELL.values()])[np.nan_to_num(landuse).astype(int)]
    return level * (0.2 + 1.3 * np.exp(-road_distance / 300))


@cache
def town() -> Dataset:
    random = np.random.default_rng(7)
    shape = (SIDE, SIDE)
    place = np.mgrid[:SIDE, :SIDE] / SIDE
    # Straight lines drawn in these bent coordinates wind like roads and shores.
    rows, columns = place + 0.014 * np.stack([smooth_field(random, shape, 12) for _ in range(2)])
    road_distance = ndimage.distance_transform_edt(~_roads(rows, columns)) * CELL_METRES

    parcel = _parcels(random)
    nearness = np.max([np.exp(-np.hypot(rows - r, columns - c) / size) for r, c, size in (CENTRE_PLACE, *VILLAGES)], 0)
    built = (nearness + 0.1 * np.exp(-road_distance / 200) + 0.04 * smooth_field(random, shape, 3))[*parcel]
    wooded = (smooth_field(random, shape, 9) + 0.4 * smooth_field(random, shape, 3) + road_distance / 1500)[*parcel]
    river = np.abs(rows - 0.66 + 0.3 * (columns - 0.5) - 0.04 * np.sin(columns * 14)) < 0.007
    shore = 0.008 * smooth_field(random, shape, 4)
    lakes = [
        np.hypot(rows - r, (columns - c) / 1.5) + shore < size for r, c, size in ((0.6, 0.78, 0.065), (0.3, 0.36, 0.04))
    ]
    landuse = np.select(
        [river | np.any(lakes, 0), built > 0.63, built > 0.32, wooded > 1.15], [LAKE, CENTRE, SUBURB, FOREST], FIELDS
    )

    clustering = 0.55 * smooth_field(random, shape, 1.2) + 0.25 * smooth_field(random, shape, 3)
    houses = random.poisson(true_rate(landuse, road_distance) * np.exp(clustering - (0.55**2 + 0.25**2) / 2))
    # A fixed identity: the last digits of the arrays may differ between machines, and runs must still resume.
    return replace(
        _assembled(landuse, road_distance, houses), source="demo", fingerprint="the built-in town, version 1"
    )


def town_with(houses: np.ndarray) -> Dataset:
    """The town's land, with other counts on it."""
    landuse, road_distance = town().study.mosaic.covariates
    return _assembled(landuse, road_distance, houses)


def _assembled(landuse: np.ndarray, road_distance: np.ndarray, houses: np.ndarray) -> Dataset:
    made = dataset_from_arrays(
        {"landuse": landuse, "road_distance": road_distance},
        houses,
        legends={"landuse": LEGEND},
        forbidden=landuse == LAKE,
        attributes=["houses"],
        kind="count",
        name="Demo town",
        transform=Affine(CELL_METRES, 0, 500_000, 0, -CELL_METRES, 5_500_000),
        crs=CRS.from_epsg(32632),
    )
    return replace(made, covariates=tuple(replace(each, provenance="public") for each in made.covariates))


def _roads(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A ring road, and a road from the centre through each village."""
    down, across = rows - CENTRE_PLACE[0], columns - CENTRE_PLACE[1]
    roads = np.abs(np.hypot(down, across) - 0.13) < 0.003
    for row, column, _ in VILLAGES:
        angle = np.arctan2(row - CENTRE_PLACE[0], column - CENTRE_PLACE[1])
        along, aside = down * np.sin(angle) + across * np.cos(angle), down * np.cos(angle) - across * np.sin(angle)
        roads |= (along > 0) & (np.abs(aside) < 0.003)
    return roads


def _parcels(random: np.random.Generator) -> np.ndarray:
    """For each cell, the row and column of the seed of its plot of land, so that land use has straight edges."""
    seeds = random.random((SIDE, SIDE)) < 0.04
    return ndimage.distance_transform_edt(~seeds, return_distances=False, return_indices=True)
