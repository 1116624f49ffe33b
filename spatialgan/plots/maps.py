"""The maps that pages and reports show. `covariate` and `band` are positions; a band of None shows them together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from spatialgan.data.dataset import Dataset
from spatialgan.data.scene import Scene
from spatialgan.data.targets import Count
from spatialgan.diagnostics.preview import Preview, mapped_window
from spatialgan.plots.panels import BAR_WIDTH, panels_figure
from spatialgan.plots.shading import Shading, covariate_panel, forbidden_tint, heatmap, trespass_marks
from spatialgan.plots.style import CLEAR, Trace, figure, wrapped

SOMETHING = 0.5  # a cell with less rounds to nothing


def _covariate(dataset: Dataset, covariate: int, scene: Scene) -> list[Trace]:
    return covariate_panel(dataset, covariate, np.where(scene.inside, scene.covariates[covariate], np.nan))


def _panels(shading: Shading, values: Mapping[str, np.ndarray], scene: Scene | None = None) -> list[list[Trace]]:
    """The last carries the colour bar. Forbidden cells are tinted, so whatever stands on them shows."""
    last = list(values)[-1]
    return [
        shading.panel(name, cells, name == last)
        + (forbidden_tint(scene.forbidden & scene.inside, name == last) if scene else [])
        for name, cells in values.items()
    ]


def _trespassing(preview: Preview) -> np.ndarray:
    scene = preview.scene
    return scene.forbidden & isinstance(preview.target, Count) & (preview.before_mask.sum(0) >= SOMETHING)


def model_maps(
    dataset: Dataset, covariate: int, previews: Mapping[str, Preview], observed: bool = True, band: int | None = None
) -> go.Figure:
    """The covariate, the observed target, and one sample of each model, before any mask."""
    first = next(iter(previews.values()))
    scene = first.scene
    values = {"observed": np.where(scene.valid, scene.target, np.nan)} if observed and dataset.target else {}
    values |= {name: preview.before_mask for name, preview in previews.items()}
    panels = [
        _covariate(dataset, covariate, scene),
        *_panels(Shading.of(first.target, band, *values.values()), values, scene),
    ]
    if len(previews) == 1:
        panels[-1] += trespass_marks(_trespassing(first), 3)
    return panels_figure(panels, *((2, 300) if len(panels) in (2, 4) else (3, 270)), first.grid)


def forbidden_map(preview: Preview) -> go.Figure:
    """One sample, with a mark wherever it puts something on a forbidden cell."""
    values = {"one sample, before its mask" if preview.masks else "one sample": preview.before_mask}
    (panel,) = _panels(Shading.of(preview.target, None, preview.before_mask), values, preview.scene)
    return panels_figure([panel + trespass_marks(_trespassing(preview), 5)], 1, 370, preview.grid)


def data_maps(
    dataset: Dataset,
    covariate: int,
    scene: int = 0,
    band: int | None = None,
    overlay: bool = False,
    observed: bool = True,
) -> go.Figure:
    """A covariate and the target. With `overlay`, also counts over the covariate, where a shift would show."""
    shown = mapped_window(dataset, scene)
    cells = dataset.part(shown, scene)
    panels = [covariate_panel(dataset, covariate, cells.covariates[covariate])]
    if dataset.target and observed:
        shading = Shading.of(dataset.target, band, cells.target)
        if overlay and isinstance(dataset.target, Count):
            total = shading.flat(cells.target)
            shades = {"colorscale": [[0, "rgba(0,0,0,0.25)"], [1, "#000"]], "zmin": 0, "zmax": shading.high}
            under = panels[0][0] | {"name": "overlay", "opacity": 0.6, "showscale": False}
            panels.append([under, heatmap("target over covariate", np.where(total > 0, total, np.nan), **shades)])
        panels += _panels(shading, {"observed": np.where(cells.inside, cells.target, np.nan)}, cells)
    return panels_figure(panels, len(panels), 320 if len(panels) < 3 else 260, dataset.grid.part(shown))


def tile_maps(
    dataset: Dataset, covariate: int | None, tile: Scene, outputs: Mapping[str, np.ndarray], shading: Shading
) -> go.Figure:
    """`tile` is a stack of one."""
    panels = ([] if covariate is None else [_covariate(dataset, covariate, tile[0])]) + _panels(shading, outputs)
    return panels_figure(panels, len(panels), 250, shape=tile.inside.shape[1:])


def generated_maps(dataset: Dataset, preview: Preview, band: int | None = None) -> go.Figure:
    """A sample as `generate` writes it, with nothing on forbidden cells."""
    scene = preview.scene
    sample = np.where(scene.forbidden, 0 if isinstance(preview.target, Count) else np.nan, preview.before_mask)
    panels = _panels(Shading.of(preview.target, band, sample), {"generated": sample}, scene)
    return panels_figure([_covariate(dataset, 0, scene), *panels], 2, 320, preview.grid)


def canvas_figure(dataset: Dataset, covariate: int, tile: Scene) -> go.Figure:
    """A map to draw on. Plotly selects only points, so a lattice of unseen ones lies over it."""
    height, width = tile.inside.shape[1:]
    rows, columns = np.mgrid[0 : height : max(1, height // 32), 0 : width : max(1, width // 32)]
    unseen = {"marker": {"opacity": 0}}
    lattice = {"type": "scatter", "x": columns.ravel(), "y": rows.ravel(), "mode": "markers", "showlegend": False}
    lattice |= unseen | {"selected": unseen, "unselected": unseen, "hoverinfo": "skip"}
    drawn = panels_figure([[*_covariate(dataset, covariate, tile[0]), lattice]], 1, 300, shape=(height, width))
    drawn.layout.dragmode = "lasso"
    return drawn


def sample_grid(samples: np.ndarray, labels: Sequence[str], shading: Shading) -> go.Figure:
    """(noise seeds, levels, bands, rows, columns) as one picture, with a gap between the tiles."""
    seeds, levels, bands, height, width = samples.shape
    gap = max(1, width // 16)
    spaced = np.pad(samples, [(0, 0)] * 3 + [(0, gap)] * 2, constant_values=np.nan)
    traces = shading.panel("samples", spaced.transpose(2, 0, 3, 1, 4).reshape(bands, seeds * (height + gap), -1), True)
    if "colorbar" in traces[0]:
        traces[0]["colorbar"] |= {"thickness": 10, "outlinewidth": 0}

    def ticks(names: Sequence[str], side: int) -> dict[str, Any]:
        places = {"tickvals": [(side + gap) * at + side / 2 for at in range(len(names))], "ticktext": list(names)}
        return places | {"showgrid": False, "zeroline": False, "constrain": "domain", "automargin": True}

    across = ticks([wrapped(label, 13, 3) for label in labels], width)
    across |= {"side": "top", "tickangle": 0, "tickfont": {"size": 11}}
    down = ticks([f"noise {seed + 1}" for seed in range(seeds)], height)
    down |= {"autorange": "reversed", "scaleanchor": "x", "constraintoward": "top"}
    return figure(traces, 390, width=110 * levels + 2 * BAR_WIDTH, xaxis=across, yaxis=down, plot_bgcolor=CLEAR)
