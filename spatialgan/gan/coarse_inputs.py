"""Covariates that hold the target's means over squares, so exactly that samples can be made to meet them."""

from dataclasses import replace

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.diagnostics.coarse_copy import CoarseCopy, find_coarse_copies
from spatialgan.diagnostics.data.resolution import native_cells
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.models.architecture import LARGEST_SCENE, Coarse
from spatialgan.models.card import Card

COARSE_SCENES = 64
COARSE_TOLERANCE = 0.1  # of the spread within squares


def pixel_sides(dataset: Dataset) -> list[float]:
    return list(map(native_cells, dataset.covariates, dataset.study.mosaic.covariates))


def exact_copies(dataset: Dataset, training: np.ndarray, sides: list[float]) -> dict[int, CoarseCopy]:
    """By band, the covariate that holds its means over squares, in any units, if there is one."""
    mosaic = dataset.study.mosaic
    panels = [panel for panel in dataset.study.panels if training[panel.place.slices].any()]
    copies = {}
    for band, copy in find_coarse_copies(dataset, mosaic.target, sides, Thresholds()).items():
        moments = []
        for panel in panels[:: len(panels) // COARSE_SCENES + 1]:
            both = np.stack(
                [each[panel.place.slices] for each in (mosaic.covariates[copy.covariate], mosaic.target[band])]
            )
            counted = training[panel.place.slices]
            means, known = copy.means(both, counted, panel.window)
            variances = copy.means(np.square(both - copy.repeated(means, panel.window)), counted, panel.window)[0]
            moments.append(np.concatenate([means, variances])[:, known == 1])
        given, means, of_given, within = np.concatenate(moments, 1)
        if len(given) <= 8 or not np.ptp(given) or of_given.max() > 1e-12 * given.var() or copy.factor > LARGEST_SCENE:
            continue
        # Through the lowest means, so that dry coarse cells come out as exactly dry.
        lowest = means == means.min()
        slope = np.polyfit(given, means, 1)[0]
        intercept = means.min() - slope * given[lowest].max() if lowest.sum() > 1 else np.mean(means - slope * given)
        if np.sqrt(np.mean(np.square(means - slope * given - intercept))) < COARSE_TOLERANCE * np.sqrt(within.mean()):
            copies[band] = replace(copy, slope=slope, intercept=intercept)
    return copies


def as_fed(copy: CoarseCopy, card: Card) -> Coarse:
    channel = sum(spec.channels for spec in card.inputs[: copy.covariate])
    coding = card.inputs[copy.covariate].model_dump(include={"transform", "mean", "std"})
    return Coarse(channel=channel, factor=copy.factor, slope=copy.slope, intercept=copy.intercept, **coding)
