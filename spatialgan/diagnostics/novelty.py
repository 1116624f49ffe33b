"""Covariates that are unlike any that a model was trained on."""

from collections import Counter

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.scene import Scene
from spatialgan.models.card import Card, InputSpec
from spatialgan.models.encoding import covariate_index

SIZE_TOLERANCE = 0.1


def unseen_cells(spec: InputSpec, cells: np.ndarray) -> np.ndarray:
    if spec.classes:
        return np.isfinite(cells) & ~np.isin(cells, np.array(spec.known_codes, np.float32))
    low, high = spec.seen or (-np.inf, np.inf)
    return (cells < low) | (cells > high)


def count_novelty(card: Card, scene: Scene, names: list[str]) -> Counter[tuple[int, float | None]]:
    """Area in cells, by input and unseen class; the class is None for values outside the training range."""
    areas: Counter[tuple[int, float | None]] = Counter()
    for index, spec in enumerate(card.inputs):
        cells = scene.covariates[covariate_index(spec.covariate, names)]
        unseen = scene.inside & unseen_cells(spec, cells)
        if spec.classes:
            codes, which = np.unique(cells[unseen], return_inverse=True)
            for code, area in zip(codes, np.bincount(which, scene.area[unseen]), strict=True):
                areas[index, float(code)] += area
        else:
            areas[index, None] += scene.area[unseen].sum()
    return +areas


def describe_novelty(
    card: Card, dataset: Dataset, areas: Counter[tuple[int, float | None]], whole: float, exact: bool
) -> list[str]:
    grid = dataset.grid

    def extent(cells: float) -> str:
        area = f"{cells * grid.cell_size**2 / 1e6:,.4g} km²" if grid.crs else f"{cells:,.0f} cells"
        return f"{cells / whole:.2%} of the area" + (f" ({area})" if exact else "")

    notes = []
    for index, spec in enumerate(card.inputs):
        label = dataset.covariates[covariate_index(spec.covariate, dataset.names)].label
        codes = sorted(code for each, code in areas if each == index and code is not None)
        if codes:
            area = extent(sum(areas[index, code] for code in codes))
            notes.append(
                f"{spec.covariate} has classes that the model never saw on {area}: {', '.join(map(label, codes))}."
            )
        if spec.seen and areas[index, None]:
            low, high = map(label, spec.seen)
            notes.append(
                f"{spec.covariate} lies outside the training range, {low} to {high}, on {extent(areas[index, None])}."
            )
    if card.cell_size and abs(grid.cell_size / card.cell_size - 1) > SIZE_TOLERANCE:
        notes.append(
            f"The model was trained on cells {card.cell_size:.4g} wide, "
            f"and all of these are {grid.cell_size:.4g} {grid.unit} wide."
        )
    return notes
