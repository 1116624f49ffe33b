"""Between the output's grid and the coarser one on which a model takes a covariate."""

from functools import lru_cache

import numpy as np

from spatialgan.errors import ModelError

CUBIC = -0.75  # the sharpness of torch's and OpenCV's bicubic kernel


def coarsened(values: np.ndarray, block: tuple[int, ...], classes: bool) -> np.ndarray:
    """Each block's mean or commonest class over the cells that have data, and NaN where none has."""
    (rows, columns), (height, width) = values.shape[-2:], block
    if rows % height or columns % width:
        raise ModelError(f"A tile of {rows} × {columns} cells is not a whole number of cells {height} times coarser.")
    blocks = values.reshape(*values.shape[:-2], rows // height, height, columns // width, width)
    known = np.isfinite(blocks)
    counts = known.sum((-3, -1))
    if classes and known.any():
        codes = np.unique(blocks[known])
        typical = codes[np.argmax([(blocks == code).sum((-3, -1)) for code in codes], 0)]
    else:
        typical = np.where(known, blocks, 0).sum((-3, -1), dtype=float) / np.maximum(counts, 1)
    return np.where(counts, typical, np.nan).astype(np.float32)


def enlarged(values: np.ndarray, block: tuple[int, ...], method: str) -> np.ndarray:
    """As `torch.nn.functional.interpolate` does it, which is too slow to import for this, but aware of no data."""
    repeated = values.repeat(block[0], -2).repeat(block[1], -1)
    if method == "nearest":
        return repeated
    down, across = (_weights(size, factor, method) for size, factor in zip(values.shape[-2:], block, strict=True))
    known = np.isfinite(values)
    smooth = down @ np.where(known, values, 0) @ across.T
    return np.where(np.abs(down) @ ~known @ np.abs(across).T > 0, repeated, smooth).astype(np.float32)


@lru_cache(maxsize=16)
def _weights(size: int, factor: int, method: str) -> np.ndarray:
    """(fine cells, coarse cells); the coarse cells at the ends stand in for those beyond."""
    centres = (np.arange(size * factor)[:, None] + 0.5) / factor - 0.5
    coarse = np.arange(-2, size + 2)
    distance = np.abs(centres - coarse)
    near = ((CUBIC + 2) * distance - CUBIC - 3) * distance**2 + 1
    far = CUBIC * (distance - 1) * (distance - 2) ** 2 * (distance < 2)
    kernel = np.where(distance <= 1, near, far) if method == "bicubic" else np.maximum(1 - distance, 0)
    return kernel @ (coarse.clip(0, size - 1)[:, None] == np.arange(size))
