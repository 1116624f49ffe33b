"""Generated patches that are observed ones from somewhere else, perhaps flipped or turned."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from spatialgan.data.dataset import Dataset
from spatialgan.data.windows import Window, block_sum, cut
from spatialgan.diagnostics.baseline import BandFit, judged_values
from spatialgan.diagnostics.ensemble import Band
from spatialgan.diagnostics.findings import Chart, Finding, Series, Size, percent, skipped
from spatialgan.models.encoding import ORIENTATIONS
from spatialgan.stats.arithmetic import ratio
from spatialgan.stats.spectra import detail, smoothed

SIDES = (16, 32)  # a small patch finds small copies, and a large one faint copies
PATCHES = 8  # of each side
CANDIDATES, NEARBY = 150, 8
FEWEST_TELLING = 40  # cells' worth of detail in a patch
SEARCHED_CELLS = 1_000_000


def whitened(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Fine detail of about the same size everywhere, so that an edge or one large cell cannot carry a match."""
    fine = detail(values, valid, 1.0)
    local = np.sqrt(smoothed(np.square(fine), valid, 1.5))
    return ratio(fine, local + 0.2 * np.sqrt(np.square(fine[..., valid]).mean())).astype(np.float32)


def telling_patches(maps: np.ndarray, side: int, random: np.random.Generator) -> np.ndarray:
    """(patches, axes): the first cell of some whole patches of (..., rows, columns) that hold enough to tell."""
    maps = maps[..., : maps.shape[-2] // side * side, : maps.shape[-1] // side * side]
    if not maps.size:
        return np.zeros((0, maps.ndim), int)
    squares = np.square(maps)
    effective = ratio(np.square(block_sum(squares, side)), block_sum(np.square(squares), side))
    corners = np.argwhere(effective > max(FEWEST_TELLING, effective.max() / 3)) * [*[1] * (maps.ndim - 2), side, side]
    return random.permutation(corners)[:PATCHES]


@dataclass(frozen=True)
class Library:
    """The observed band over the study, ready to be searched."""

    cells: np.ndarray
    spectrum: np.ndarray
    shape: tuple[int, ...]

    def match_near(self, patch: np.ndarray, place: tuple[int, int]) -> float:
        """The highest correlation with the observed patches at and around a place."""
        around = cut(self.cells, Window(*place, *patch.shape).grown(NEARBY), 0)
        windows = sliding_window_view(around, patch.shape).reshape(-1, patch.size)
        return float(ratio(windows @ patch.ravel(), np.linalg.norm(windows, axis=1) * np.linalg.norm(patch)).max())

    def best_match(self, patch: np.ndarray, avoid: tuple[int, int]) -> tuple[float, int]:
        """The highest correlation with any observed patch other than the one at `avoid`, and its orientation."""
        side = len(patch)
        turned = np.stack([turn(patch) for turn in ORIENTATIONS.values()])
        # One pass with the sum of all eight orientations finds the places worth a close look.
        of_patch = fft.fft(fft.rfft(turned.sum(0), self.shape[1]), self.shape[0], axis=0)
        rows, columns = np.subtract(self.cells.shape, side - 1)
        scores = fft.irfft2(self.spectrum * of_patch.conj(), self.shape, overwrite_x=True)[:rows, :columns]
        scores[*(slice(max(0, at - side // 2), max(0, at + side // 2 + 1)) for at in avoid)] = -np.inf
        sample = np.sort(scores.ravel()[::13])
        best = np.flatnonzero(scores > sample[max(0, len(sample) - CANDIDATES // 13 - 1)])[: 4 * CANDIDATES]
        windows = sliding_window_view(self.cells, (side, side))[*np.divmod(best, columns)].reshape(len(best), side**2)
        lengths = np.linalg.norm(windows, axis=1)[:, None] * np.linalg.norm(patch)
        matches = ratio(windows @ turned.reshape(len(turned), -1).T, lengths).max(0, initial=0)
        return float(matches.max()), int(matches.argmax())


@lru_cache(maxsize=4)
def _library(dataset: Dataset, fit: BandFit, summed: bool) -> tuple[Library, dict[int, list[float]]]:
    """With how well the data's own patches match each other."""
    assert dataset.target
    mosaic = dataset.study.mosaic
    values = fit.target.stabilised(judged_values(dataset.target, np.nan_to_num(mosaic.target), summed)[fit.index])
    cells = whitened(values - values[mosaic.valid].mean(), mosaic.valid)
    shape = tuple(fft.next_fast_len(size, real=True) for size in cells.shape)
    library, random = Library(cells, fft.rfft2(cells, shape), shape), np.random.default_rng(0)
    own = {
        side: [
            library.best_match(cells[row : row + side, column : column + side], (row, column))[0]
            for row, column in telling_patches(cells, side, random)
        ]
        for side in SIDES
    }
    return library, own


def find_moved_copies(band: Band) -> Finding:
    evaluation, thresholds = band.evaluation, band.thresholds
    # Classes share their edges, and the bands of a picture are alike, so the first few say it all.
    if band.fit.index >= (3 if band.target.ordered else 1):
        return skipped("copying", "Only the first bands are searched.")
    library, own = _library(evaluation.dataset, band.fit, evaluation.summed)
    tiles, random = evaluation.typical_tiles(SEARCHED_CELLS // 16), np.random.default_rng(band.ensemble.seed)
    members = np.arange(len(tiles)) % band.ensemble.members
    valid, mean = evaluation.tiles.valid[tiles], band.target.stabilised(np.array(band.data.mean))
    made = whitened(band.target.stabilised(band.sample_maps[members, tiles]) - mean, valid)
    matches, copied, turned = [], [], []
    for side in (side for side in SIDES if own[side]):
        for at, row, column in telling_patches(made, side, random):
            patch = made[at, row : row + side, column : column + side]
            panel, tile, _ = evaluation.places[tiles[at]]
            here = (
                tile.window.row + row + panel.place.row - panel.window.row,
                tile.window.column + column + panel.place.column - panel.window.column,
            )
            match, orientation = library.best_match(patch, here)
            # A smooth model's edges match many places, but none better than their own or one beside it.
            honest = library.match_near(patch, here)
            matches.append(match)
            # Without noise of its own, it also matches them better than the data's patches match each other.
            usual = max(max(own[side]) ** (0.5 if honest > min(own[side]) else 1), honest, thresholds.copy_correlation)
            copied.append(
                match > min(usual + thresholds.copy_margin, max((1 + usual) / 2, 1 - thresholds.copy_distance**2 / 2))
            )
            turned += [orientation > 0] * copied[-1]
    if len(matches) < PATCHES // 2:
        return Finding(
            kind="copying", severity="sound", summary="The output does not repeat the data's chance detail in place."
        )
    size = Size.of_mean(np.array(copied, float), "% of patches copied", thresholds, percent)
    is_fault = np.mean(copied) > thresholds.copy_share and sum(copied) > 1
    repeats = (
        f"{sum(copied)} of {len(copied)} generated patches repeat observed ones from "
        f"elsewhere{', flipped or turned' * any(turned)}."
    )
    shares = np.linspace(0, 1, 5)
    return Finding(
        kind="copying",
        severity="fault" if is_fault else "sound",
        summary=repeats
        if is_fault
        else "The samples are no closer to the data than its own patches are to each other.",
        size=size,
        picture=Chart(
            x_title="patches, from the worst match to the best",
            y_title="correlation with the most similar observed patch",
            labels=tuple(f"{share:.0%}" for share in shares),
            generated=Series(name="generated", values=tuple(np.quantile(matches, shares))),
            reference=Series(name="observed", values=tuple(np.quantile(np.concatenate([*own.values()]), shares))),
        ),
    )
