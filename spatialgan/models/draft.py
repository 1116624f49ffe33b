"""A first guess at an external model's card, from its file and the data."""

from itertools import combinations

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.models.adapters.about import About
from spatialgan.models.card import Card, InputSpec, OutputSpec

USUAL_TILE = 64
MOST_SEARCHED = 10


def draft_input(dataset: Dataset, name: str, as_index: bool = False) -> InputSpec:
    scene, band = dataset.study.mosaic, dataset.names.index(name)
    values = scene.covariates[band][scene.inside].astype(float)
    if dataset.covariates[band].categorical:
        classes = tuple(int(code) for code in np.unique(values))
        return InputSpec(covariate=name, classes=classes, coding="index" if as_index else "one-hot")
    return InputSpec(covariate=name, mean=float(f"{values.mean():.4g}"), std=float(f"{values.std() or 1:.4g}"))


def draft_card(about: About, dataset: Dataset) -> Card:
    """The most covariates, in the data set's order, whose channels add up to what the network takes."""
    codings = [[draft_input(dataset, name, as_index) for name in dataset.names] for as_index in (False, True)]
    sizes = range(len(dataset.names), 0 if len(dataset.names) <= MOST_SEARCHED else len(dataset.names) - 1, -1)
    choices = [choice for size in sizes for coding in codings for choice in combinations(coding, size)]
    fitting = (
        choice for channels in about.channels for choice in choices if sum(spec.channels for spec in choice) == channels
    )
    output = OutputSpec()
    if about.tanh and dataset.target:
        scene = dataset.study.mosaic
        half = round(float(np.log1p(np.quantile(scene.total[scene.valid], 0.9999))) / 2, 3)
        output = OutputSpec(scale=half, offset=half, transform="log1p")
    return Card(
        tile=about.shape or max(USUAL_TILE, about.multiple),
        dropout=about.dropout,
        inputs=next(fitting, choices[0]),
        output=output,
    )
