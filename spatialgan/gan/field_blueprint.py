"""What is measured once on the training cells of a continuous or categorical target, and stored with the model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spatialgan import limits
from spatialgan.data.dataset import Dataset
from spatialgan.data.targets import Categorical
from spatialgan.diagnostics.coarse_copy import CoarseCopy, find_coarse_copies
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.errors import DataError
from spatialgan.gan.blueprint import design_card
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.split import Split
from spatialgan.models.architecture import LARGEST_SCENE, WIDEST_SMOOTHING, Band, Coarse, FieldArchitecture
from spatialgan.models.card import Card, InputSpec

MOST_CLASSES = 64
HEAP = 0.005  # the share of cells at the lowest or highest value that makes it a bound
COARSE_SCENES = 64
COARSE_TOLERANCE = 0.1  # of the spread within squares
MOST_PLACE_PLANES = 16


def design_field(dataset: Dataset, split: Split, settings: TrainSettings) -> tuple[Card, FieldArchitecture]:
    """`places` is set where places could have weights of their own; whether that helps is tried later."""
    target, study, grid = dataset.target, dataset.study, dataset.grid
    assert target
    training = split.training & study.mosaic.allowed
    values = study.mosaic.target[:, training]
    if not values.size:
        raise DataError("The whole target lies in held-out cells; train with a hold-out of 0.")
    whole = split.seen.scenes is not None and all(panel.window == grid.whole for panel in study.panels)
    scene = (grid.height, grid.width) if whole and all(8 <= side <= LARGEST_SCENE for side in grid.whole[2:]) else None
    classes = tuple(int(code) for code in np.unique(values)) if isinstance(target, Categorical) else ()
    limits.require_within(len(classes), MOST_CLASSES, "The number of classes that our network is to generate")
    bands = [] if classes else [_band(each) for each in values]
    copies = _exact_copies(dataset, training) if settings.fits_likelihood and settings.conditional and bands else {}
    # A coarse copy is fed on the scale of its band, so that a straight line joins the two.
    roots = {copy.covariate: bands[index].root_from is not None for index, copy in copies.items()}
    card = design_card(dataset, split.training, roots)
    card = card.model_copy(update={"tile": scene or card.tile})
    card = card.with_output(classes=classes, coding="index") if classes else card

    pixels: list[int] = []
    for at, (spec, covariate) in enumerate(zip(card.inputs, dataset.covariates, strict=True)):
        for index in (index for index, copy in copies.items() if copy.covariate == at):
            bands[index] = bands[index].model_copy(update={"coarse": _coarse(copies[index], spec, len(pixels))})
        side = 0 if spec.classes else int(np.clip(round(covariate.source_cells), 1, WIDEST_SMOOTHING))
        pixels += [side] * spec.channels
    architecture = FieldArchitecture(
        kind="categorical" if classes else "continuous",
        pixels=(*pixels, *[0] * (card.area_channel + card.presence_channel)),
        bands=tuple(bands),
        classes=len(classes),
        labels=tuple(target.legend.get(code, f"class {code}") for code in classes if isinstance(target, Categorical)),
        whole_numbers=not classes and bool((values == values.round()).all()),
        units=target.units,
        scene=scene,
        places=bool(scene) and settings.learns_places and len(classes or bands) <= MOST_PLACE_PLANES,
    )
    return card, architecture


def planes_of(bands: Sequence[Band], classes: Sequence[int], target: np.ndarray) -> np.ndarray:
    """(..., bands, rows, columns) as the network makes it: in standard deviations, or one 0/1 plane a class."""
    if classes:
        return (target == np.array(classes, np.float32)[:, None, None]).astype(np.float32)
    planes = [
        ((cells if band.root_from is None else np.sqrt((cells - band.root_from).clip(0))) - band.mean) / band.std
        for band, cells in zip(bands, np.moveaxis(target, -3, 0), strict=True)
    ]
    return np.stack(planes, -3)


def _band(values: np.ndarray) -> Band:
    """Values that come near 0 and never pass it, as heights and amounts do, stay above it even with no heap there."""
    root_from = float(values.min()) if (values == values.min()).mean() > HEAP and _is_skewed(values) else None
    values = values if root_from is None else np.sqrt(values - np.float32(root_from))
    low, high, std = float(values.min()), float(values.max()), float(values.std(dtype=float))
    floor = low if (values == low).mean() > HEAP else 0.0 if 0 <= low < 0.05 * std else None
    ceiling = high if (values == high).mean() > HEAP else None
    return Band(
        mean=float(values.mean(dtype=float)),
        std=std or 1.0,
        floor=floor,
        ceiling=ceiling,
        heaped=bool(max((values == end).mean() for end in (low, high)) > HEAP),
        root_from=root_from,
    )


def _is_skewed(values: np.ndarray) -> bool:
    return bool(np.median(values) - values.min() < 0.7 * (values.mean(dtype=float) - values.min()))


def _exact_copies(dataset: Dataset, training: np.ndarray) -> dict[int, CoarseCopy]:
    """By band, the covariate that holds its means over squares, in any units, if there is one."""
    mosaic, sides = dataset.study.mosaic, [covariate.source_cells for covariate in dataset.covariates]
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


def _coarse(copy: CoarseCopy, spec: InputSpec, channel: int) -> Coarse:
    common: dict[str, Any] = {"channel": channel, "factor": copy.factor}
    if spec.transform == "sqrt":
        return Coarse(
            slope=copy.slope * spec.std**2, intercept=copy.intercept, root_shift=spec.mean / spec.std, **common
        )
    return Coarse(slope=copy.slope * spec.std, intercept=copy.intercept + copy.slope * spec.mean, **common)
