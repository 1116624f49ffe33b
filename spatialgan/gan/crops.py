"""Stratified crops of the study, or its whole scenes, as the field network takes them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from spatialgan.data.dataset import Dataset
from spatialgan.data.study import GUTTER
from spatialgan.data.tiles import tiles_over
from spatialgan.data.windows import Window, cut
from spatialgan.gan.field_blueprint import planes_of
from spatialgan.gan.pieces import StratifiedPatches, mask_forbidden
from spatialgan.gan.place_maps import PlaceMaps
from spatialgan.gan.split import Split
from spatialgan.gan.strata import levels_of
from spatialgan.models.architecture import FieldArchitecture
from spatialgan.models.card import Card
from spatialgan.models.encoding import encode

SIDE = 48
RIM = 3  # cells around the validation squares that are not trained on
BATCH_CELLS = 9_216


class Crop(NamedTuple):
    """Tensors of (crops, ..., rows, columns)."""

    condition: Tensor
    target: Tensor  # in standard deviations, or one 0/1 plane a class; 0 where the mask is
    mask: Tensor
    windows: Sequence[Window]  # in the mosaic


class Grouped(NamedTuple):
    """Fixed crops whose cells fall into nearly independent groups."""

    crop: Crop
    groups: Tensor  # of each cell that counts

    def sums(self, values: Tensor) -> Tensor:
        """(crops, planes, rows, columns) to (groups, planes)."""
        counted = values.movedim(1, -1)[self.crop.mask[:, 0] > 0]
        return counted.new_zeros(int(self.groups.max()) + 1, values.shape[1]).index_add_(0, self.groups, counted)


class Crops:
    def __init__(
        self,
        dataset: Dataset,
        split: Split,
        card: Card,
        architecture: FieldArchitecture,
        maps: PlaceMaps | None,
        conditional: bool,
        device: torch.device,
    ) -> None:
        study = dataset.study
        self.mosaic = maps.mosaic if maps else study.mosaic
        self.maps = maps.by_fold if maps else None
        self.names, self.card = dataset.names, card
        self.architecture, self.conditional, self.device = architecture, conditional, device
        self.panels = [panel.place for panel in study.panels]
        self.panel_of = split.panels
        self._group_of = split.groups
        self.training, self.validation = (cells & study.mosaic.allowed for cells in (split.training, split.validation))
        if split.seen.scenes is None:  # or a network that memorised their neighbours would seem to have learned
            self.training &= ~ndimage.binary_dilation(self.validation, np.ones((3, 3)), min(RIM, split.seen.side // 4))
        self.shape = architecture.scene or tuple(min(SIDE, max(8, side)) for side in dataset.grid.whole[2:])
        self.count = max(1, BATCH_CELLS // (self.shape[0] * self.shape[1]))
        self._sampler = StratifiedPatches(levels_of(dataset), study.weights * self.training)

    def draw(self, random: np.random.Generator) -> Crop:
        """Each crop is moved so as to lie in its panel, since the next panel is somewhere else.

        It may hang a little over the edge, so that the network meets edges as it will when it generates.
        """
        (height, width), windows = self.shape, []
        for row, column in zip(*self._sampler.centres(self.count, random), strict=True):
            panel = self.panels[self.panel_of[row, column]].grown(0 if self.architecture.scene else GUTTER)
            top = max(panel.row, min(row - height // 2, panel.row + panel.height - height))
            left = max(panel.column, min(column - width // 2, panel.column + panel.width - width))
            windows.append(Window(int(top), int(left), height, width))
        crop = self.cut(windows, self.training)
        if self.architecture.scene or not self.architecture.classes:
            return crop
        # A map of classes is soon memorised, and seldom depends on the compass as shade and rain do.
        axes, turns = [axis for axis in (2, 3) if random.random() < 0.5], random.random() < 0.5
        condition, target, mask = (part.flip(axes).transpose(2, 2 + turns) for part in crop[:3])
        return Crop(condition, target, mask, windows)

    def covering(self, cells: np.ndarray, most_cells: int) -> list[Window]:
        """Crops that hold some of `cells`, thinned out evenly if there are too many."""
        tiles = (tile for panel in self.panels for tile in tiles_over(panel, (self.shape[0], self.shape[1]), panel))
        windows = [tile.window for tile in tiles if cut(cells, tile.owned, False).any()]
        return windows[:: len(windows) * self.shape[0] * self.shape[1] // most_cells + 1]

    def grouped(self, cells: np.ndarray, most_cells: int) -> Grouped | None:
        if not (windows := self.covering(cells, most_cells)):
            return None
        groups = np.concatenate([cut(self._group_of, each, 0)[cut(cells, each, False)] for each in windows])
        numbers = torch.from_numpy(np.unique(groups, return_inverse=True)[1])
        return Grouped(self.cut(windows, cells), numbers.to(self.device))

    def cut(self, windows: Sequence[Window], counted: np.ndarray) -> Crop:
        tiles = self.mosaic.tiles(windows)
        condition = encode(self.card, tiles, self.names, self.maps)
        condition[:, :-1] *= self.conditional
        target = planes_of(self.architecture.bands, self.card.output.classes, tiles.target)
        mask = np.stack([cut(counted, window, False) for window in windows])[:, None]
        parts = [torch.from_numpy(part.astype(np.float32)).to(self.device) for part in (condition, target, mask)]
        return Crop(parts[0], mask_forbidden(parts[1], 1 - parts[2]), parts[2], windows)
