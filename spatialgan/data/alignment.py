"""Bringing a raster onto another grid: the majority of its pixels in each cell for classes, their mean for values."""

import math
from dataclasses import replace

import numpy as np
from affine import Affine
from rasterio import warp
from rasterio.crs import CRS
from rasterio.enums import Resampling

from spatialgan import limits
from spatialgan.data.crs import reprojected
from spatialgan.data.grid import Grid
from spatialgan.data.readers.base import Raster
from spatialgan.data.windows import Window, paste

PLACEHOLDER_CRS = CRS.from_epsg(3857)  # GDAL wants a CRS even to warp between two grids that share their coordinates
MOST_SUBDIVISIONS = 8


def placed(raster: Raster, grid: Grid) -> Raster:
    """The raster in coordinates that can be compared with the grid's."""
    own = raster.grid
    if not (own.located and grid.located):
        # Arrays with no coordinates cover the same area as the others, and are stored the same way up.
        stretched = grid.transform @ Affine.scale(grid.width / own.width, grid.height / own.height)
        raster = _turned(raster, round(grid.turn * own.width / grid.width), own.width) if grid.turn else raster
        return replace(raster, grid=Grid(own.height, own.width, stretched, grid.crs, grid.south_up))
    if not (own.in_degrees or (grid.in_degrees and not own.crs)) or own.transform.b or own.transform.d or own.uneven:
        return raster
    x, y = grid.coordinates(np.array([grid.height / 2]), np.array([grid.width / 2]))
    away = float(reprojected(x, y, grid.crs, own.crs)[0][0] - own.coordinates(0, own.width / 2)[0])
    period = round(360 / abs(own.transform.a))
    if not abs(away) <= 540 or abs(own.width * own.transform.a) > 400:
        return raster
    spans = abs(own.width * own.transform.a), abs(grid.width * grid.transform.a) if grid.in_degrees else 180
    if own.width < period and sum(spans) <= 360:
        moved = Affine.translation(360 * round(away / 360), 0) @ own.transform
        return replace(raster, grid=replace(own, transform=moved))
    # The grid may meet both of its ends: carry it round the Earth, and cut it open on the far side.
    margin = 2 + max(0, own.width - period)
    turn = round(away / own.transform.a + (own.width - period) / 2) - margin
    moved = own.transform @ Affine.translation(turn, 0)
    return replace(_turned(raster, turn, period), grid=replace(own, width=period + 2 * margin, transform=moved))


def _turned(raster: Raster, turn: int, period: int) -> Raster:
    """Column 0 is the raster's column `turn`, and columns repeat after `period`. Those that it lacks have no data."""

    def stored(rows: slice, columns: slice) -> np.ndarray:
        wanted = (np.arange(columns.start, columns.stop) + turn) % period
        bands = len(raster.stored(slice(0, 1), slice(0, 1)))
        cells = np.full((bands, rows.stop - rows.start, len(wanted)), np.nan, np.float32)
        for run in np.split(np.arange(len(wanted)), np.flatnonzero(np.diff(wanted) < 0) + 1):
            if len(run := run[wanted[run] < raster.grid.width]):
                cells[..., run] = raster.stored(rows, slice(int(wanted[run[0]]), int(wanted[run[-1]]) + 1))
        return cells

    return replace(raster, stored=stored)


def pixels_per_side(own: Grid, grid: Grid) -> float:
    """How many of a raster's pixels lie along one cell; below 1 where the raster is coarser."""
    middle = np.array([[0, 1, 0], [0, 0, 1]]) + np.array([[(grid.height - 1) // 2], [(grid.width - 1) // 2]])
    rows, columns = own.position(*grid.coordinates(*middle), grid.crs)
    area = abs((rows[1] - rows[0]) * (columns[2] - columns[0]) - (rows[2] - rows[0]) * (columns[1] - columns[0]))
    return math.sqrt(area) if 0 < area < math.inf else 1.0


def aligned(raster: Raster, grid: Grid, window: Window, categorical: bool) -> np.ndarray:
    """(1, rows, columns) of a raster that is `placed`."""
    own = raster.grid
    if (not own.crs or not grid.crs or own.crs == grid.crs) and own.uneven == grid.uneven:
        step = ~grid.transform @ own.transform
        down, across, row, column = (round(value) for value in (step.e, step.a, step.f, step.c))
        drift = max(abs(step.a - across), abs(step.b), abs(step.d), abs(step.e - down)) * max(own.whole)
        if min(down, across) >= 1 and max(drift, abs(step.c - column), abs(step.f - row)) < 1e-3:
            return _repeated(raster, window._replace(row=window.row - row, column=window.column - column), down, across)
    fineness = pixels_per_side(own, grid)
    # GDAL approximates the projection per call, so fixed squares keep a cell's value independent of the window.
    side = int(np.clip(4096 / fineness, 1, 256))
    resampled = _looked_up if own.uneven or grid.uneven else _warped
    cells = np.full((1, window.height, window.width), np.nan, np.float32)
    for square in (window.overlap(grid.whole) or Window(0, 0, 0, 0)).squares(side):
        part = square.overlap(grid.whole) or square
        paste(resampled(raster, grid.part(part), fineness, categorical), part, cells, window)
    return cells


def _repeated(raster: Raster, window: Window, down: int, across: int) -> np.ndarray:
    """Each pixel is `down` by `across` whole cells, and `window` counts cells from the raster's corner."""
    if down == across == 1:
        return raster.read(window)
    rows, columns = (window.row + np.arange(window.height)) // down, (window.column + np.arange(window.width)) // across
    return pixels_at(raster, rows[:, None], columns[None])


def pixels_at(raster: Raster, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    top, left = int(rows.min()), int(columns.min())
    pixels = raster.read(Window(top, left, int(rows.max()) - top + 1, int(columns.max()) - left + 1))
    return pixels[:, rows - top, columns - left]


def _looked_up(raster: Raster, square: Grid, fineness: float, categorical: bool) -> np.ndarray:
    """For uneven axes, which GDAL cannot warp: the pixels under evenly spread points of each cell."""
    count = min(MOST_SUBDIVISIONS, math.ceil(fineness - 1e-6))
    down, across = ((np.arange(size * count) + 0.5) / count for size in (square.height, square.width))
    x, y = square.coordinates(*np.broadcast_arrays(down[:, None], across))
    places = raster.grid.position(x.ravel(), y.ravel(), square.crs)
    rows, columns = (
        np.floor(np.nan_to_num(place, nan=-1).clip(-1, size)).astype(int)
        for place, size in zip(places, raster.grid.whole[2:], strict=True)
    )
    pixels = pixels_at(raster, rows, columns).reshape(square.height, count, square.width, count)
    points = pixels.swapaxes(1, 2).reshape(square.height, square.width, -1)
    if categorical:
        votes = np.stack([(points == points[..., [at]]).sum(-1) for at in range(count**2)], -1)
        return np.take_along_axis(points, votes.argmax(-1)[..., None], -1)[None, ..., 0]
    known = np.isfinite(points).sum(-1)
    return np.where(known, np.nansum(points, -1) / known.clip(1), np.nan).astype(np.float32)[None]


def _warped(raster: Raster, square: Grid, fineness: float, categorical: bool) -> np.ndarray:
    cells = np.full((1, square.height, square.width), np.nan, np.float32)
    # The rim of no data makes GDAL count cells that the file covers only in part.
    rim = math.ceil(fineness * 1.5) + 1
    needed = raster.grid.window_over(square)
    needed = needed and needed.grown(2).overlap(raster.grid.whole.grown(rim))
    if needed is None:
        return cells
    source = raster.grid.part(needed)
    known = source.crs and square.crs and source.crs != square.crs
    pixels, nodata, codes = raster.read(needed), np.nan, None
    if categorical:
        # GDAL finds the majority sixty times faster among small integers. NaN sorts last, and so is the nodata.
        codes = np.unique(np.append(np.unique(pixels), np.float32(np.nan)))
        limits.require_within(len(codes) - 1, limits.CLASSES, f"The number of classes in {raster.name}")
        nodata = len(codes) - 1
        pixels = np.searchsorted(codes, pixels).astype(np.uint8 if len(codes) <= 256 else np.uint16)
    warped = np.full(cells.shape, nodata, pixels.dtype)
    warp.reproject(
        pixels,
        warped,
        src_transform=source.transform,
        src_crs=source.crs if known else PLACEHOLDER_CRS,
        src_nodata=nodata,
        dst_transform=square.transform,
        dst_crs=square.crs if known else PLACEHOLDER_CRS,
        dst_nodata=nodata,
        resampling=Resampling.mode if categorical else Resampling.average,
    )
    return warped if codes is None else codes[warped]
