"""Training cells and stratified patches of them, with the generator's neighbourhood features worked out once."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from spatialgan.data.dataset import Dataset
from spatialgan.data.windows import Window, block_numbers, block_sum
from spatialgan.gan.pieces import StratifiedPatches
from spatialgan.gan.place_maps import PlaceMaps
from spatialgan.gan.split import Split
from spatialgan.gan.strata import levels_of
from spatialgan.models.architecture import MARGIN
from spatialgan.models.card import Card
from spatialgan.models.encoding import ORIENTATIONS, encode
from spatialgan.models.network import CountGenerator

PATCH = 20
BATCH = 12
REACH = 20  # cells between the two of a pair, at most
RIM = max(REACH, PATCH)
FEATURE_WINDOW = 256
RECOGNISABLE = 0.95
RANGES, FEWEST_OCCUPIED = 32, 200
HOT_SPOT_SHARE = 0.2  # a range gets at least this many draws for each share of the target that it holds
FEATURE_BYTES, THINNED_SIDE = 600 * 2**20, 32


class Batch(NamedTuple):
    """Tensors that end in a channel axis."""

    features: Tensor
    target: Tensor
    usable: Tensor


class Patches:
    def __init__(
        self,
        dataset: Dataset,
        split: Split,
        card: Card,
        maps: PlaceMaps | None,
        network: CountGenerator,
        conditional: bool,
    ) -> None:
        scene, by_fold = (maps.mosaic, maps.by_fold) if maps else (dataset.study.mosaic, None)
        levels = levels_of(dataset)
        learnable = scene.allowed.copy()
        learnable[scene.valid] |= (
            _recognisably_forbidden(levels[:, scene.valid], scene.forbidden[scene.valid]) & conditional
        )
        wanted = learnable & (split.training | split.validation)
        kept, chances = _within_memory(wanted, scene.total, network.first.in_features)
        stands_for = dataset.study.weights / chances
        usable = kept & split.training

        # Row 0 of each table is a blank cell, and `places` gives every other cell's row.
        places = np.zeros(kept.shape, np.int64)
        places[kept] = np.arange(1, kept.sum() + 1)
        device = network.coupling.device
        self.features = torch.zeros(kept.sum() + 1, network.first.in_features, dtype=torch.float16, device=device)
        for panel in dataset.study.panels if conditional else ():
            # A whole scene has nothing around it, and must not see the next one in the mosaic.
            alone = panel.window == dataset.grid.whole and len(dataset.study.panels) > 1
            around, origin = (scene.cut(panel.place), panel.place) if alone else (scene, Window(0, 0, *kept.shape))
            for square in Window(0, 0, *panel.place[2:]).squares(FEATURE_WINDOW):
                rows = places[panel.place.slices][square.slices]
                if rows.any():
                    top, left = (cells.start for cells in panel.place.within(origin))
                    shown = Window(top + square.row, left + square.column, *rows.shape)
                    condition = torch.from_numpy(
                        encode(card, around.tiles([shown.grown(MARGIN)]), dataset.names, by_fold)
                    )
                    features = torch.cat(network.context(condition.to(device), MARGIN), -1)[0]
                    here = torch.from_numpy(rows).to(device)
                    self.features[here[here > 0]] = features[here > 0].half()
        target = np.where(scene.forbidden, 0, scene.target)[:, kept].T
        self.target = torch.from_numpy(np.concatenate([np.zeros_like(target[:1]), target])).to(device)

        self.training_rows = places[usable]
        self.stands_for = np.append(0.0, stands_for[kept])  # by row: how many cells of the data set
        self.validation_rows = places[kept & split.validation]
        self.validation_squares = np.unique(split.groups[kept & split.validation], return_inverse=True)[1]
        self.occupied_cells = int((scene.total[usable] > 0).sum())
        self._places = np.pad(np.where(usable, places, 0), RIM)
        self._panels = np.append(-1, split.panels[kept])
        self._cells = np.flatnonzero(self._places)
        weights = np.zeros(kept.shape)
        weights[kept] = _cell_weights(levels[:, kept], stands_for[kept])
        weights[kept] *= _hot_spot_leads(scene.covariates[:, kept], scene.total[kept], weights[kept], usable[kept])
        self.validation_weights = weights[kept & split.validation]
        self._reached = np.cumsum(weights[usable])
        self._sampler = StratifiedPatches(levels, stands_for * usable)
        # By what the surroundings hold, since a patch centred on an occupied cell would not be typical of its place.
        nearby = ndimage.uniform_filter(np.sqrt(scene.total * usable), 3 * PATCH).clip(1e-9)
        self._busy = StratifiedPatches(np.zeros(kept.shape, np.int8), stands_for * usable * nearby)
        steps = np.arange(PATCH) - PATCH // 2
        offsets = steps[:, None] * self._places.shape[1] + steps
        self._offsets = np.stack([turn(offsets) for turn in ORIENTATIONS.values()])

    def rows(self, rows: np.ndarray) -> Batch:
        index = torch.from_numpy(rows).to(self.target.device)
        features, target = (torch.nn.functional.embedding(index, table) for table in (self.features, self.target))
        return Batch(features.float(), target, (index > 0).float()[..., None])

    def pairs(self, random: np.random.Generator, count: int, same_cell: float) -> tuple[Batch, Tensor]:
        """(2, count) random cells and a neighbour of each, near ones most often, with the distances between them."""
        first = self._cells[np.searchsorted(self._reached, random.random(count) * self._reached[-1])]
        distance, angle = REACH ** random.random(count) ** 1.5, random.random(count) * 2 * np.pi
        steps = np.rint(distance * [np.sin(angle), np.cos(angle)]).astype(int) * (random.random(count) >= same_cell)
        second = first + steps[0] * self._places.shape[1] + steps[1]
        rows = self._places.ravel()[np.stack([first, second])]
        rows[1] *= self._panels[rows[0]] == self._panels[rows[1]]
        batch = self.rows(rows)
        return batch, torch.from_numpy(np.hypot(*steps)).to(batch.target)

    def patch_rows(self, random: np.random.Generator, count: int, by_target: bool = False) -> np.ndarray:
        """Patches around random cells, flipped and turned at random."""
        rows, columns = (self._busy if by_target else self._sampler).centres(count, random)
        centres = (rows + RIM) * self._places.shape[1] + columns + RIM
        offsets = self._offsets[random.integers(len(self._offsets), size=count)]
        return self._places.ravel()[centres[:, None, None] + offsets]

    def patches(self, random: np.random.Generator) -> Batch:
        return self.rows(self.patch_rows(random, BATCH))


def _cell_weights(levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How often each cell is drawn. Among cells of like covariates that undoes the study's sampling, so that nothing
    is biased; but a class that was sampled heavily, such as a country's one city, keeps its lead."""
    leads = [(np.bincount(level) / np.bincount(level, weights).clip(1e-9))[level] for level in levels]
    return weights * np.max(leads, 0)


def _hot_spot_leads(covariates: np.ndarray, total: np.ndarray, weights: np.ndarray, known: np.ndarray) -> np.ndarray:
    """How many times more each cell is drawn, so that a narrow range of a covariate which holds much of the target is
    learned well. It goes by the range and not by the cell's own value, which would bias the model upwards."""
    leads, counted = np.ones(len(total)), weights * known
    for cells in covariates:
        bins = np.digitize(cells, np.linspace(cells.min(), cells.max(), RANGES + 1)[1:-1])
        drawn, held, occupied = (np.bincount(bins, each) for each in (counted, counted * total, known & (total > 0)))
        wanted = HOT_SPOT_SHARE * held / max(held.sum(), 1e-9) * drawn.sum() / drawn.clip(1e-9)
        leads = np.maximum(leads, np.where(occupied >= FEWEST_OCCUPIED, wanted, 1)[bins])
    return leads


def _recognisably_forbidden(levels: np.ndarray, forbidden: np.ndarray) -> np.ndarray:
    """Forbidden cells teach 'nothing here' only where a covariate marks them; others would thin out lookalikes."""
    shares = [(np.bincount(level, forbidden) / np.bincount(level).clip(1))[level] for level in levels]
    return np.max(shares, 0) >= RECOGNISABLE


def _within_memory(wanted: np.ndarray, total: np.ndarray, features: int) -> tuple[np.ndarray, np.ndarray | float]:
    """Thin the cells out by whole squares if their features would not fit. Returns them with their chances of staying,
    which go half by area and half by the target."""
    share = FEATURE_BYTES / (2 * features * wanted.sum())
    if share >= 1:
        return wanted, 1.0
    cells, held = (block_sum(each, THINNED_SIDE) for each in (wanted * 1.0, total * wanted))
    chances = np.minimum(1, share / 2 * (1 + held / held.sum() * cells.sum() / cells.clip(1)))
    squares = block_numbers(wanted.shape, THINNED_SIDE)
    return wanted & (np.random.default_rng(0).random(chances.size) < chances.ravel())[squares], chances.ravel()[squares]
