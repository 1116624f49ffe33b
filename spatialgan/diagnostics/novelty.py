"""Ground that is unlike any that a model was trained on."""

from collections import Counter
from functools import lru_cache

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.scene import Scene
from spatialgan.models.card import Card
from spatialgan.models.encoding import covariate_index

SIZE_TOLERANCE = 0.1


def count_novelty(card: Card, scene: Scene, names: list[str]) -> Counter[tuple[int, float | None]]:
    """Area in cells, by input and unseen class; the class is None for values outside the training range."""
    found: Counter[tuple[int, float | None]] = Counter()
    for index, spec in enumerate(card.inputs):
        cells = scene.covariates[covariate_index(spec.covariate, names)]
        if spec.classes:
            unseen = scene.inside & ~np.isin(cells, np.array(spec.classes, np.float32))
            codes, which = np.unique(cells[unseen], return_inverse=True)
            for code, area in zip(codes, np.bincount(which, scene.area[unseen]), strict=True):
                found[index, float(code)] += area
        elif spec.seen:
            found[index, None] += scene.area[scene.inside & ((cells < spec.seen[0]) | (cells > spec.seen[1]))].sum()
    return +found


def describe_novelty(
    card: Card, dataset: Dataset, found: Counter[tuple[int, float | None]], whole: float, exact: bool
) -> list[str]:
    grid = dataset.grid

    def extent(cells: float) -> str:
        area = f"{cells * grid.cell_size**2 / 1e6:,.4g} km²" if grid.crs else f"{cells:,.0f} cells"
        return f"{cells / whole:.2%} of the area" + (f" ({area})" if exact else "")

    notes = []
    for index, spec in enumerate(card.inputs):
        label = dataset.covariates[covariate_index(spec.covariate, dataset.names)].label
        codes = sorted(code for each, code in found if each == index and code is not None)
        if codes:
            area = extent(sum(found[index, code] for code in codes))
            notes.append(
                f"{spec.covariate} has classes that the model never saw on {area}: {', '.join(map(label, codes))}."
            )
        if spec.seen and found[index, None]:
            low, high = map(label, spec.seen)
            notes.append(
                f"{spec.covariate} lies outside the training range, {low} to {high}, on {extent(found[index, None])}."
            )
    if card.cell_size and abs(grid.cell_size / card.cell_size - 1) > SIZE_TOLERANCE:
        notes.append(
            f"The model was trained on cells {card.cell_size:.4g} wide, "
            f"and all of these are {grid.cell_size:.4g} {grid.unit} wide."
        )
    return notes


@lru_cache(maxsize=8)
def novelty_notes(card: Card, dataset: Dataset) -> list[str]:
    scene = dataset.study.mosaic
    found = count_novelty(card, scene, dataset.names)
    return describe_novelty(card, dataset, found, scene.area[scene.inside].sum(), exact=not dataset.study.sampled)
