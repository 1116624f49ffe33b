"""What is measured on the training cells once, and then stored with the model for good."""

from collections.abc import Mapping

import numpy as np

from spatialgan import limits
from spatialgan.data.dataset import Covariate, Dataset
from spatialgan.errors import DataError
from spatialgan.models.card import Card, InputSpec, Transform
from spatialgan.models.encoding import TRANSFORMS
from spatialgan.models.native import Architecture

TILE = 64
HEADROOM = 2  # no generated value passes this multiple of the largest observed one
AREA_VARIATION = 1.02


def design_card(dataset: Dataset, training: np.ndarray, roots: Mapping[int, bool] | None = None) -> Card:
    """A skewed covariate is fed as its square root, unless `roots` decides that for it."""
    scene = dataset.study.mosaic
    area = scene.area[scene.inside]
    card = Card(
        tile=TILE,
        inputs=tuple(
            _input(covariate, cells[training], (roots or {}).get(at))
            for at, (covariate, cells) in enumerate(zip(dataset.covariates, scene.covariates, strict=True))
        ),
        presence_channel=True,
        area_channel=bool(area.max() > AREA_VARIATION * area.min()),
        cell_size=dataset.grid.cell_size,
    )
    limits.require_within(card.channels, limits.CHANNELS, "The number of classes and bands in all covariates")
    return card


def _input(covariate: Covariate, values: np.ndarray, root: bool | None) -> InputSpec:
    if covariate.categorical:
        classes = tuple(int(code) for code in np.unique(values))
        labels = tuple((code, covariate.legend[code]) for code in classes if code in covariate.legend)
        return InputSpec(covariate=covariate.name, classes=classes, labels=labels)
    values = values.astype(float)
    skewed = np.mean((values - values.mean()) ** 3) > values.std() ** 3
    transform: Transform = "sqrt" if (skewed if root is None else root) and values.min() >= 0 else "none"
    coded = TRANSFORMS[transform][0](values)
    seen = (values.min(), values.max())
    return InputSpec(
        covariate=covariate.name, mean=coded.mean(), std=coded.std() or 1.0, transform=transform, seen=seen
    )


def design_architecture(dataset: Dataset, card: Card, training: np.ndarray) -> Architecture:
    if not dataset.study.mosaic.total[training].any():
        raise DataError("The whole target lies in held-out cells; train with a hold-out of 0.")
    target = dataset.study.mosaic.target[:, training]
    whole_numbers = bool((target == target.round()).all())
    occupied = [band[band > 0] if band.any() else np.ones(1) for band in target]
    # A census may never report 1 or 2. Where the smallest count is common, it is taken as a true floor.
    floors = [band.min() if (band == band.min()).mean() > 0.05 else 1.0 for band in occupied]
    least = floors if whole_numbers else [0.0] * len(target)
    indicators = [bool(spec.classes) for spec in card.inputs for _ in range(spec.channels)]
    return Architecture(
        indicators=(*indicators, *[False] * (card.channels - len(indicators))),
        whole_numbers=whole_numbers,
        own_grains=len(target) > 1,
        least=tuple(map(float, least)),
        typical=tuple(
            float(band.mean() - low + 0.5 * whole_numbers) for band, low in zip(occupied, least, strict=True)
        ),
        most=tuple(float(HEADROOM * band.max()) for band in occupied),
    )
