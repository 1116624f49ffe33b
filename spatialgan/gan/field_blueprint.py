"""What is measured once on the training cells of a continuous or categorical target, and stored with the model."""

from collections.abc import Sequence

import numpy as np
import torch

from spatialgan import limits
from spatialgan.data.dataset import Dataset
from spatialgan.data.targets import Categorical
from spatialgan.errors import DataError
from spatialgan.gan.blueprint import design_card, skewness
from spatialgan.gan.coarse_inputs import as_fed, exact_copies, pixel_sides
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.split import Split
from spatialgan.models.architecture import LARGEST_SCENE, WIDEST_SMOOTHING, Band, FieldArchitecture
from spatialgan.models.band_scales import standardised
from spatialgan.models.card import Card, Transform

SPACINGS = (1, 2, 3, 5, 8, 14, 40)  # of the noise; a mix of two that lie far apart is unlike one between them
MOST_CLASSES = 64
HEAP = 0.005  # the share of cells at the lowest or highest value that makes it a bound
LOG_SKEW = 1.5  # positive values that are more skewed are made as logs, if those are far less so
LOG_HEADROOM = 2.3  # no generated value is then over ten times the largest observed one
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
    sides = pixel_sides(dataset)
    copies = exact_copies(dataset, training, sides) if settings.supervised and bands else {}
    # A coarse copy is fed on the scale of its band, so that a straight line joins the two.
    scales = {copy.covariate: _scale_of(bands[index]) for index, copy in copies.items()}
    card = design_card(dataset, split.training, scales)
    card = card.model_copy(update={"tile": scene or card.tile})
    card = card.with_output(classes=classes, coding="index") if classes else card

    for index, copy in copies.items():
        bands[index] = bands[index].model_copy(update={"coarse": as_fed(copy, card)})
    pixels = [
        0 if spec.classes else int(np.clip(round(side), 1, WIDEST_SMOOTHING))
        for spec, side in zip(card.inputs, sides, strict=True)
        for _ in range(spec.channels)
    ]
    architecture = FieldArchitecture(
        kind="categorical" if classes else "continuous",
        pixels=(*pixels, *[0] * (card.area_channel + card.presence_channel)),
        bands=tuple(bands),
        classes=len(classes),
        labels=tuple(target.legend.get(code, f"class {code}") for code in classes if isinstance(target, Categorical)),
        whole_numbers=not classes and bool((values == values.round()).all()),
        units=target.units,
        scene=scene,
        spacings=SPACINGS,
        places=bool(scene) and settings.places and settings.supervised and len(classes or bands) <= MOST_PLACE_PLANES,
    )
    return card, architecture


def planes_of(bands: Sequence[Band], classes: Sequence[int], target: np.ndarray) -> np.ndarray:
    """(..., bands, rows, columns) as the network makes it: in standard deviations, or one 0/1 plane a class."""
    if classes:
        return (target == np.array(classes, np.float32)[:, None, None]).astype(np.float32)
    pairs = zip(bands, torch.from_numpy(target).unbind(-3), strict=True)
    return torch.stack([standardised(band, cells) for band, cells in pairs], -3).numpy()


def _scale_of(band: Band) -> Transform:
    return "log" if band.logarithmic else "none" if band.root_from is None else "sqrt"


def _band(values: np.ndarray) -> Band:
    """Values that come near 0 and never pass it, as heights and amounts do, stay above it even with no heap there."""
    heap = (values == values.min()).mean() > HEAP
    if not heap and values.min() > 0 and skewness(values) > max(LOG_SKEW, 3 * abs(skewness(logs := np.log(values)))):
        most = float(logs.max()) + LOG_HEADROOM
        return Band(
            mean=float(logs.mean(dtype=float)), std=float(logs.std(dtype=float)), ceiling=most, logarithmic=True
        )
    root_from = float(values.min()) if (heap or values.min() >= 0) and _is_skewed(values) else None
    values = values if root_from is None else np.sqrt(values - np.float32(root_from))
    low, high, std = float(values.min()), float(values.max()), float(values.std(dtype=float))
    floor = low if heap else 0.0 if 0 <= low < 0.05 * std else None
    ceiling = high if (values == high).mean() > HEAP else None
    return Band(
        mean=float(values.mean(dtype=float)),
        std=std or 1.0,
        floor=floor,
        ceiling=ceiling,
        heaped=bool(heap) or ceiling is not None,
        root_from=root_from,
    )


def _is_skewed(values: np.ndarray) -> bool:
    return bool(np.median(values) - values.min() < 0.7 * (values.mean(dtype=float) - values.min()))
