"""Fields by spatial scale. Arrays end in (rows, columns), and `valid` marks the cells that have data."""

import numpy as np
from scipy import fft, ndimage


def smoothed(values: np.ndarray, valid: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian mean of the valid cells nearby. `valid` may lack the leading axes."""
    sums, coverage = (
        ndimage.gaussian_filter(part.astype(np.float32), sigma, mode="constant", truncate=2.5, axes=(-2, -1))
        for part in (np.where(valid, values, 0), valid)
    )
    return sums / np.maximum(coverage, np.float32(1e-6))


def detail(values: np.ndarray, valid: np.ndarray, sigma: float) -> np.ndarray:
    """What is left after smoothing, and 0 where not valid."""
    return np.where(valid, values - smoothed(values, valid, sigma), 0).astype(np.float32)


def periodogram(values: np.ndarray) -> np.ndarray:
    """The variance at each frequency, in the order of `fft2`."""
    return np.square(np.abs(fft.fft2(values.astype(np.float32), norm="forward")))


def frequencies(shape: tuple[int, ...]) -> np.ndarray:
    """(2, rows, columns) cycles per cell, down and across."""
    return np.stack(np.meshgrid(fft.fftfreq(shape[-2]), fft.fftfreq(shape[-1]), indexing="ij"))


def power_spectrum(values: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wavelengths in cells, by half octaves, and the mean power of (..., tiles, rows, columns) at each."""
    means = (values * valid).sum((-2, -1), keepdims=True) / np.maximum(valid.sum((-2, -1), keepdims=True), 1)
    taper = np.outer(*(np.hanning(size + 2)[1:-1] for size in values.shape[-2:])).astype(np.float32) * valid
    power = periodogram((values - means) * taper).reshape(-1, taper[0].size).mean(0) / np.square(taper).mean()
    radius = np.hypot(*frequencies(values.shape)).ravel()
    kept = (radius > 0) & (radius <= 0.5)
    rings, ring = np.unique(np.rint(-2 * np.log2(radius[kept])), return_inverse=True)
    return 2 ** (rings / 2), np.bincount(ring, power[kept]) / np.bincount(ring) * taper[0].size


def cross_products(first: np.ndarray, second: np.ndarray, reach: int) -> np.ndarray:
    """The sum over all tiles of first(x) × second(x + offset), as (2 reach + 1, 2 reach + 1) offsets."""
    shape = [fft.next_fast_len(size + reach, real=True) for size in first.shape[-2:]]
    spectra = [fft.rfft2(values.astype(np.float32), shape) for values in (first, second)]
    products = fft.irfft2((spectra[0].conj() * spectra[1]).sum(0), shape)
    return np.roll(products, (reach, reach), (0, 1))[: 2 * reach + 1, : 2 * reach + 1]
