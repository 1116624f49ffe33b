"""What is measured once on the training cells of a continuous or categorical target, and stored with the model."""

from typing import Any

import numpy as np

from spatialgan import limits
from spatialgan.data.dataset import Dataset
from spatialgan.data.targets import Categorical
from spatialgan.data.windows import cut
from spatialgan.errors import DataError
from spatialgan.gan.blueprint import design_card
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.split import Split
from spatialgan.models.architecture import LARGEST_SCENE, WIDEST_SMOOTHING, Band, Coarse, FieldArchitecture
from spatialgan.models.card import Card
from spatialgan.models.encoding import encode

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
    card = design_card(dataset, split.training, coarse_as_is=True)
    pixels = [
        0 if spec.classes else int(np.clip(round(covariate.source_cells), 1, WIDEST_SMOOTHING))
        for spec, covariate in zip(card.inputs, dataset.covariates, strict=True)
        for _ in range(spec.channels)
    ]
    whole = split.seen.scenes is not None and all(panel.window == grid.whole for panel in study.panels)
    scene = (grid.height, grid.width) if whole and all(8 <= side <= LARGEST_SCENE for side in grid.whole[2:]) else None
    card = card.model_copy(update={"tile": scene or card.tile})
    common: dict[str, Any] = {"pixels": (*pixels, *[0] * (card.channels - len(pixels))), "scene": scene}
    fitted = bool(scene and settings.fits_likelihood and settings.conditional)
    if isinstance(target, Categorical):
        classes = tuple(int(code) for code in np.unique(values))
        limits.require_within(len(classes), MOST_CLASSES, "The number of classes that our network is to generate")
        labels = tuple(target.legend.get(code, f"class {code}") for code in classes)
        places = fitted and settings.places and len(classes) <= MOST_PLACE_PLANES
        architecture = FieldArchitecture(
            kind="categorical", classes=len(classes), labels=labels, places=places, **common
        )
        return card.with_output(classes=classes, coding="index"), architecture
    bands = [_band(each) for each in values]
    for index, band in enumerate(bands):
        if fitted and band.floor is band.ceiling is None and (match := _coarse_copy(dataset, card, training, index)):
            card = card.with_input(match[0], factor=match[1].factor, upsample="nearest")
            bands[index] = band.model_copy(update={"coarse": match[1]})
    return card, FieldArchitecture(
        kind="continuous",
        bands=tuple(bands),
        whole_numbers=bool((values == values.round()).all()),
        units=target.units,
        places=fitted and settings.places and len(bands) <= MOST_PLACE_PLANES,
        **common,
    )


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


def _coarse_copy(dataset: Dataset, card: Card, training: np.ndarray, band: int) -> tuple[int, Coarse] | None:
    """The input that holds the band's means over squares, in any units, if there is one."""
    mosaic, (height, width) = dataset.study.mosaic, card.shape
    places = [panel.place for panel in dataset.study.panels if cut(training, panel.place, False).any()]
    places = places[:: len(places) // COARSE_SCENES + 1]
    tiles = mosaic.tiles(places)
    condition = encode(card, tiles, dataset.names)
    target = np.where([cut(training, place, False) for place in places], tiles.target[:, band], np.nan).astype(float)
    channels = np.cumsum([0, *(spec.channels for spec in card.inputs)])
    for index, covariate in enumerate(dataset.covariates):
        factor = round(covariate.source_cells)
        if covariate.categorical or factor < 2 or height % factor or width % factor:
            continue
        shape = (-1, height // factor, factor, width // factor, factor)
        fine, coarse = (cells.reshape(shape) for cells in (target, condition[:, channels[index]]))
        full = np.isfinite(fine).all((2, 4))
        means, given = fine.mean((2, 4))[full], coarse.mean((2, 4), float)[full]
        if full.sum() > 8 and np.ptp(given) and not np.ptp(coarse, (2, 4))[full].any():
            slope, intercept = np.polyfit(given, means, 1)
            if np.std(means - slope * given) < COARSE_TOLERANCE * np.sqrt(fine.var((2, 4))[full].mean()):
                return index, Coarse(channel=channels[index], factor=factor, slope=slope, intercept=intercept)
    return None
