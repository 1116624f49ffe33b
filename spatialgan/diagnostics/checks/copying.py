"""Copying: generated patches that are nearly the same as some observed patch, anywhere on the map."""

from functools import lru_cache

import numpy as np
from scipy import fft

from spatialgan.data.dataset import Dataset
from spatialgan.data.windows import Window, block_sum
from spatialgan.diagnostics.checks.evidence import Check, Evidence
from spatialgan.diagnostics.reference import reference_for

PATCH = 12
PATCHES = 24
FEWEST_OCCUPIED = 12
CUTS = (0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0, 1.5)


class _Search:
    """Squared distances, on a root scale, from a patch to every observed patch."""

    def __init__(self, dataset: Dataset) -> None:
        scene = dataset.study.mosaic
        self.roots = np.sqrt(scene.total)
        self.shape = [fft.next_fast_len(size + PATCH, real=True) for size in self.roots.shape]
        self.spectrum = fft.rfft2(self.roots, self.shape)
        self.energy = self._matches(fft.rfft2(scene.total, self.shape), np.ones((PATCH, PATCH), np.float32))
        expected = reference_for(dataset).expected
        own = [
            self.nearest(self.roots[place], expected[place], Window(place[0].start, place[1].start, 1, 1).grown(PATCH))
            for place in _busy_patches(scene.total, scene.valid)
        ]
        self.own = np.array(own)

    def _matches(self, spectrum: np.ndarray, patch: np.ndarray) -> np.ndarray:
        of_patch = fft.fft(fft.rfft(patch, self.shape[1]), self.shape[0], axis=0)
        return fft.irfft2(spectrum * of_patch.conj(), self.shape, overwrite_x=True)

    def nearest(self, roots: np.ndarray, expected: np.ndarray, avoid: Window | None = None) -> float:
        """The nearest distance, over the patch's own detail: what the baseline does not explain of it."""
        distances = self.energy - 2 * self._matches(self.spectrum, roots)
        if avoid and (near := avoid.overlap(Window(0, 0, *self.shape))):
            distances[near.within(Window(0, 0, *self.shape))] = np.inf
        design = np.stack([np.ones(roots.size), np.sqrt(expected).ravel()], 1)
        detail = np.square(roots.ravel() - design @ np.linalg.lstsq(design, roots.ravel())[0]).sum()
        energy = np.square(roots).sum()
        return float((max(distances.min() + energy, 0) + 1e-3 * energy) / (detail + 1e-9))


@lru_cache(maxsize=4)
def _search_for(dataset: Dataset) -> _Search:
    return _Search(dataset)


def _busy_patches(values: np.ndarray, valid: np.ndarray) -> list[tuple]:
    """Indices of some whole patches in (..., rows, columns) that hold enough for a match to mean something."""
    busy = (block_sum((values > 0).astype(np.float32), PATCH) >= FEWEST_OCCUPIED) & (
        block_sum(valid.astype(np.float32), PATCH) == PATCH**2
    )
    chosen = np.random.default_rng(0).permutation(np.argwhere(busy))[:PATCHES]
    return [(*lead, *(slice(at * PATCH, (at + 1) * PATCH) for at in (row, column))) for *lead, row, column in chosen]


def check_copying(evidence: Evidence) -> Check:
    ground, thresholds = evidence.ground, evidence.thresholds
    # Rates, since Poisson draws would blur a copy; and all the ground, since training tiles are what is copied.
    rates = evidence.trial.generator.masked(evidence.trial.rates[0], ground.tiles).sum(1)
    places = _busy_patches(np.where(rates > 0.05 * ground.observed.mean(), rates, 0), ground.tiles.valid)
    if len(places) < PATCHES // 4:
        return Check(name="copying", summary="Too few patches hold enough for a copy to be recognised.")
    search = _search_for(ground.dataset)
    distances = np.array(
        [search.nearest(np.sqrt(rates[place], dtype=np.float32), ground.expected_map[place]) for place in places]
    )
    made, own = (
        np.sum(found[:, None] <= [*CUTS, thresholds.copy_distance], 0) / max(len(found), 1)
        for found in (distances, search.own)
    )
    summary = (
        f"{made[-1]:.0%} of {len(places)} generated patches nearly equal "
        f"an observed one; within the data, {own[-1]:.0%} do."
    )
    return Check(
        name="copying",
        summary=summary,
        passed=bool(made[-1] <= own[-1] + thresholds.copy_share),
        x_title="distance to the nearest observed patch",
        y_title="share of patches within it",
        labels=tuple(f"{cut:g}" for cut in CUTS),
        generated=tuple(made[:-1]),
        observed=tuple(own[:-1]),
        low=(0.0,) * len(CUTS),
        high=tuple(
            min(1.0, own[-1] + thresholds.copy_share) if cut <= thresholds.copy_distance else 1.0 for cut in CUTS
        ),
    )
