"""What is measured on the training cells once, and then stored with the model for good."""

from collections.abc import Mapping

import numpy as np

from spatialgan import limits
from spatialgan.data.dataset import Covariate, Dataset
from spatialgan.errors import DataError
from spatialgan.gan.coarse_inputs import as_fed, exact_copies, pixel_sides
from spatialgan.models.card import Card, InputSpec, Transform
from spatialgan.models.encoding import TRANSFORMS
from spatialgan.models.native import Architecture

TILE = 64
HEADROOM = 2  # no generated value passes this multiple of the largest observed one
AREA_VARIATION = 1.02


def design_card(dataset: Dataset, training: np.ndarray, scales: Mapping[int, Transform] | None = None) -> Card:
    """A skewed covariate is fed as its square root, unless `scales` names another way that its values allow."""
    scene = dataset.study.mosaic
    area = scene.area[scene.inside]
    card = Card(
        tile=TILE,
        inputs=tuple(
            _input(covariate, cells[training], (scales or {}).get(at))
            for at, (covariate, cells) in enumerate(zip(dataset.covariates, scene.covariates, strict=True))
        ),
        presence_channel=True,
        area_channel=bool(area.max() > AREA_VARIATION * area.min()),
        cell_size=dataset.grid.cell_size,
    )
    limits.require_within(card.channels, limits.CHANNELS, "The number of classes and bands in all covariates")
    return card


def _input(covariate: Covariate, values: np.ndarray, scale: Transform | None) -> InputSpec:
    if covariate.categorical:
        classes = tuple(int(code) for code in np.unique(values))
        labels = tuple((code, covariate.legend[code]) for code in classes if code in covariate.legend)
        return InputSpec(covariate=covariate.name, classes=classes, labels=labels)
    values = values.astype(float)
    transform = scale or ("sqrt" if skewness(values) > 1 else "none")
    if values.min() < 0 or (transform == "log" and values.min() == 0):
        transform = "none"
    coded = TRANSFORMS[transform][0](values)
    seen = (values.min(), values.max())
    return InputSpec(
        covariate=covariate.name, mean=coded.mean(), std=coded.std() or 1.0, transform=transform, seen=seen
    )


def skewness(values: np.ndarray) -> float:
    centred = values - values.mean(dtype=float)
    return float(np.mean(centred**3) / (centred.std() ** 3 or 1))


def design_architecture(dataset: Dataset, card: Card, training: np.ndarray, supervised: bool) -> Architecture:
    if not dataset.study.mosaic.total[training].any():
        raise DataError("The whole target lies in held-out cells; train with a hold-out of 0.")
    target = dataset.study.mosaic.target[:, training]
    whole_numbers = bool((target == target.round()).all())
    occupied = [band[band > 0] if band.any() else np.ones(1) for band in target]
    # A census may never report 1 or 2. Where the smallest count is common, it is taken as a true floor.
    floors = [band.min() if (band == band.min()).mean() > 0.05 else 1.0 for band in occupied]
    least = floors if whole_numbers else [0.0] * len(target)
    indicators = [bool(spec.classes) for spec in card.inputs for _ in range(spec.channels)]
    copies = exact_copies(dataset, training, pixel_sides(dataset)) if supervised else {}
    return Architecture(
        coarse=tuple((band, as_fed(copy, card)) for band, copy in copies.items()),
        indicators=(*indicators, *[False] * (card.channels - len(indicators))),
        whole_numbers=whole_numbers,
        own_grains=len(target) > 1,
        least=tuple(map(float, least)),
        typical=tuple(
            float(band.mean() - low + 0.5 * whole_numbers) for band, low in zip(occupied, least, strict=True)
        ),
        most=tuple(float(HEADROOM * band.max()) for band in occupied),
    )
