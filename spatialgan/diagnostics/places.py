"""Where a model is run: tiles of the study, or a weighted sample of them."""

from typing import NamedTuple

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.scene import Scene
from spatialgan.data.study import Panel
from spatialgan.data.tiles import Tile
from spatialgan.data.windows import Window
from spatialgan.diagnostics.baseline import Baseline
from spatialgan.stats.arithmetic import ratio


class Place(NamedTuple):
    panel: Panel
    tile: Tile
    weight: float  # how many tiles of the data set this one stands for

    def read(self, dataset: Dataset, margin: int = 0) -> Scene:
        window = self.tile.window.grown(margin)
        if self.panel.window == dataset.grid.whole:
            return in_panel(dataset, self.panel, self.panel.window).cut(window)
        return dataset.read(window, self.panel.scene)


def in_panel(dataset: Dataset, panel: Panel, window: Window) -> Scene:
    """A view of the study's cells for a window of the grid that lies within a panel."""
    corner = Window(panel.window.row - panel.place.row, panel.window.column - panel.place.column, 0, 0)
    return dataset.study.mosaic[..., *window.within(corner)]


def sample_places(dataset: Dataset, baseline: Baseline, places: list[Place], count: int) -> list[Place]:
    """Tiles drawn by where the cells, the target, each class and the forbidden cells are, and weighed to make up."""
    classified = [(at, levels) for at, levels in enumerate(baseline.levels) if levels.covariate.categorical]
    adds_up = bool(dataset.target and dataset.target.adds_up)

    def holdings(place: Place) -> list[np.ndarray]:
        cells = in_panel(dataset, place.panel, place.tile.owned)
        used = cells.allowed
        own = [used.sum(), cells.total[used].sum() if adds_up else used.sum(), (cells.inside & cells.forbidden).sum()]
        classes = [np.bincount(each.of(cells.covariates[at][used]), minlength=len(each)) for at, each in classified]
        return [place.weight * np.array(own, float), place.weight * np.concatenate([np.zeros(0), *classes])]

    own, classes = (ratio(held, held.sum(0)) for held in map(np.array, zip(*map(holdings, places), strict=True)))
    appeal = own @ [0.45, 0.35, 0.05] + 0.15 * ratio(classes.sum(1), classes.shape[1]) + 1e-12
    chances = np.zeros(len(places))
    for _ in range(count):  # a tile that is certain to be drawn leaves its excess to the rest
        open_ = chances < 1
        chances[open_] = np.minimum(1, appeal[open_] / appeal[open_].sum() * (count - (~open_).sum()))
        if (chances[open_] < 1).all():
            break
    # Systematic draws spread over the map and over time. The shuffle within runs breaks step with any cycle in them.
    order = np.argsort(
        np.arange(len(places)) + np.random.default_rng(0).uniform(0, 2 * len(places) / count, len(places))
    )
    drawn = order[np.diff(np.floor(np.cumsum(chances[order]) + 0.5), prepend=0) > 0]
    return [places[at]._replace(weight=places[at].weight / chances[at]) for at in sorted(drawn)]
