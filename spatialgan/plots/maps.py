"""The maps that pages and reports show."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from spatialgan.data.dataset import Dataset
from spatialgan.diagnostics.preview import Preview, mapped_window
from spatialgan.plots.panels import BAR_WIDTH, amount_panel, covariate_panel, heatmap, panels_figure, top_of
from spatialgan.plots.style import CLEAR, figure, wrapped


def unit_of(dataset: Dataset) -> str:
    named = len(dataset.bands) == 1 and dataset.bands != ("count",)
    return f"{dataset.bands[0]} per cell" if named else "per cell"


def model_maps(dataset: Dataset, band: int, previews: Mapping[str, Preview], observed: bool = True) -> go.Figure:
    """The covariate, the observed target, and one sample of each model. A single model is shown before its mask too."""
    first = next(iter(previews.values()))
    scene = first.scene
    amounts = {"observed": np.where(scene.valid, scene.total, np.nan)} if observed and dataset.target else {}
    for name, preview in previews.items():
        masked = preview.masks and scene.forbidden.any()
        amounts[f"{name}, before the mask" if masked and len(previews) == 1 else name] = preview.before_mask
        if masked and len(previews) == 1:
            amounts["after the mask"] = preview.after_mask
    top, last = top_of(*amounts.values()), list(amounts)[-1]
    panels = [covariate_panel(dataset, band, np.where(scene.inside, scene.covariates[band], np.nan))]
    panels += [
        amount_panel(name, cells, top, scene.forbidden & scene.inside, unit_of(dataset) if name == last else None)
        for name, cells in amounts.items()
    ]
    return panels_figure(panels, *((2, 300) if len(panels) in (2, 4) else (3, 250)), first.grid)


def data_maps(dataset: Dataset, band: int, overlay: bool = False, observed: bool = True) -> go.Figure:
    """A covariate and the target. With `overlay`, also one over the other, where a shift between them would show."""
    shown = mapped_window(dataset)
    scene = dataset.part(shown)
    panels = [covariate_panel(dataset, band, scene.covariates[band])]
    if dataset.target and observed:
        total = scene.target.sum(0)
        top, forbidden = top_of(total), scene.forbidden & scene.inside
        if overlay:
            shades = {"colorscale": [[0, "rgba(0,0,0,0.25)"], [1, "#000"]], "zmin": 0, "zmax": top}
            under = panels[0][0] | {"name": "overlay", "opacity": 0.6, "showscale": False}
            panels.append([under, heatmap("target over covariate", np.where(total > 0, total, np.nan), **shades)])
        panels.append(amount_panel("observed", np.where(scene.inside, total, np.nan), top, forbidden, unit_of(dataset)))
    return panels_figure(panels, len(panels), 320 if len(panels) < 3 else 260, dataset.grid.part(shown))


def tile_maps(
    dataset: Dataset, band: int, covariate: np.ndarray | None, outputs: Mapping[str, np.ndarray], top: float
) -> go.Figure:
    last = list(outputs)[-1]
    panels = [
        amount_panel(name, cells, top, unit=unit_of(dataset) if name == last else None)
        for name, cells in outputs.items()
    ]
    panels = panels if covariate is None else [covariate_panel(dataset, band, covariate), *panels]
    return panels_figure(panels, len(panels), 250)


def generated_maps(dataset: Dataset, preview: Preview) -> go.Figure:
    """A sample as `generate` writes it, with nothing on forbidden cells."""
    scene = preview.scene
    forbidden = scene.forbidden & scene.inside
    sample = amount_panel(
        "generated", np.where(forbidden, 0, preview.after_mask), top_of(preview.after_mask), forbidden, unit_of(dataset)
    )
    return panels_figure(
        [covariate_panel(dataset, 0, np.where(scene.inside, scene.covariates[0], np.nan)), sample], 2, 320, preview.grid
    )


def canvas_figure(dataset: Dataset, band: int, covariate: np.ndarray) -> go.Figure:
    """A map to draw on. Plotly selects only points, so a lattice of unseen ones lies over it."""
    stride = max(1, len(covariate) // 32)
    rows, columns = np.mgrid[0 : covariate.shape[0] : stride, 0 : covariate.shape[1] : stride]
    unseen = {
        "marker": {"opacity": 0},
        "selected": {"marker": {"opacity": 0}},
        "unselected": {"marker": {"opacity": 0}},
    }
    lattice = {
        "type": "scatter",
        "x": columns.ravel(),
        "y": rows.ravel(),
        "mode": "markers",
        "showlegend": False,
        "hoverinfo": "skip",
    }
    drawn = panels_figure([[*covariate_panel(dataset, band, covariate), lattice | unseen]], 1, 300)
    drawn.layout.dragmode = "lasso"
    return drawn


def sample_grid(samples: np.ndarray, labels: Sequence[str], unit: str) -> go.Figure:
    """(noise seeds, levels, rows, columns) as one picture, with a gap between the tiles."""
    seeds, levels, side, _ = samples.shape
    step = side + max(1, side // 16)
    spaced = np.pad(samples, ((0, 0), (0, 0), (0, step - side), (0, step - side)), constant_values=np.nan)
    (picture,) = amount_panel(
        "samples", spaced.transpose(0, 2, 1, 3).reshape(seeds * step, levels * step), top_of(samples), unit=unit
    )
    picture["colorbar"] |= {"thickness": 10, "outlinewidth": 0}

    def ticks(names: Sequence[str]) -> dict[str, Any]:
        places = {"tickvals": [step * position + side / 2 for position in range(len(names))], "ticktext": list(names)}
        return places | {"showgrid": False, "zeroline": False, "constrain": "domain", "automargin": True}

    across = ticks([wrapped(label, 13, 3) for label in labels]) | {
        "side": "top",
        "tickangle": 0,
        "tickfont": {"size": 11},
    }
    down = ticks([f"noise {seed + 1}" for seed in range(seeds)]) | {
        "autorange": "reversed",
        "scaleanchor": "x",
        "constraintoward": "top",
    }
    return figure([picture], 390, width=110 * levels + 2 * BAR_WIDTH, xaxis=across, yaxis=down, plot_bgcolor=CLEAR)
