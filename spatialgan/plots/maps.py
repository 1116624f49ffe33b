"""The maps that pages and reports show. `covariate` and `band` are positions; a band of None shows them together."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import plotly.graph_objects as go
from scipy.ndimage import uniform_filter

from spatialgan.data.dataset import Dataset
from spatialgan.data.scene import Scene
from spatialgan.data.targets import Categorical, Count
from spatialgan.diagnostics.preview import Preview, mapped_window
from spatialgan.plots.panels import BAR_WIDTH, panels_figure
from spatialgan.plots.shading import (
    SIGNED_COLOURS,
    Shading,
    colour_scale,
    covariate_panel,
    forbidden_tint,
    heatmap,
    trespass_marks,
)
from spatialgan.plots.style import CLEAR, Trace, figure, wrapped
from spatialgan.stats.spectra import smoothed

CLOSE_SIDE, TRESPASS_SIDE, ERROR_SMOOTHING = 64, 96, 2.5  # cells
GREYS = ("#f4f1ea", "#8d8a85", "#6a6864", "#4c4a47", "#2e2d2b")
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


def trespassing(preview: Preview) -> np.ndarray:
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
    shading = Shading.of(first.target, band, *values.values())
    panels = [_covariate(dataset, covariate, scene), *_panels(shading, values, scene)]
    if len(previews) == 1:
        panels[-1] += trespass_marks(trespassing(first), 3)
    if len(previews) == 1 and len(values) == 2:  # so that observed and generated stand side by side, above
        panels = [*panels[1:], panels[0], _difference(shading, first)]
    return panels_figure(panels, *((2, 300) if len(panels) in (2, 4) else (3, 270)), first.grid)


def forbidden_map(preview: Preview) -> go.Figure:
    """One sample in grey, around the place where most stands on forbidden cells, with a mark on each of those."""
    marked = trespassing(preview)
    peak = np.unravel_index(uniform_filter(marked * 1.0, TRESPASS_SIDE // 2).argmax(), marked.shape)
    starts = (
        max(0, min(at - TRESPASS_SIDE // 2, size - TRESPASS_SIDE)) for at, size in zip(peak, marked.shape, strict=True)
    )
    rows, columns = (slice(start, start + TRESPASS_SIDE) for start in starts)
    cells, scene = preview.before_mask[:, rows, columns], preview.scene[..., rows, columns]
    shading = replace(Shading.of(preview.target, None, preview.before_mask), colours=GREYS)
    panel = shading.panel("part of a sample" + ", unmasked" * preview.masks, cells)
    panel += forbidden_tint(scene.forbidden & scene.inside, True) + trespass_marks(marked[rows, columns], 5)
    return panels_figure([panel], 1, 290, shape=cells.shape[1:])


def close_up(dataset: Dataset, previews: Mapping[str, Preview], side: int = CLOSE_SIDE) -> go.Figure:
    """Samples of one busy place, near enough to see single cells."""
    first, shown = next(iter(previews.values())), mapped_window(dataset)
    rows, columns = (dataset.showcase(side).overlap(shown) or shown).within(shown)
    values = {name: preview.before_mask[:, rows, columns] for name, preview in previews.items()}
    panels = _panels(Shading.of(first.target, None, *values.values()), values)
    return panels_figure(panels, len(panels), 210, shape=first.scene.inside[rows, columns].shape)


def _difference(shading: Shading, preview: Preview) -> list[Trace]:
    """Where one sample is wrong. Counts are smoothed, or chance in single cells would hide the pattern."""
    scene, title = preview.scene, "generated − observed"
    if isinstance(preview.target, Categorical):
        differs = np.where(scene.valid, preview.before_mask[0] != scene.target[0], np.nan)
        return [heatmap("where they differ", differs, colorscale=colour_scale(SIGNED_COLOURS[2:]), zmin=0, zmax=1)]
    error = np.nan_to_num(shading.flat(preview.before_mask) - shading.flat(scene.target))
    if isinstance(preview.target, Count):
        error, title = smoothed(error[None], scene.valid[None], ERROR_SMOOTHING)[0], f"{title}, smoothed"
    top = float(np.quantile(np.abs(error), 0.995)) or 1.0
    bar = {"title": {"text": "", "side": "right"}}
    scale = {"colorscale": colour_scale(SIGNED_COLOURS), "zmin": -top, "zmax": top, "showscale": True, "colorbar": bar}
    return [heatmap(title, np.where(scene.valid, error, np.nan), **scale)]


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
    across |= {"side": "top", "tickfont": {"size": 11}}
    down = ticks([f"noise {seed + 1}" for seed in range(seeds)], height)
    down |= {"autorange": "reversed", "scaleanchor": "x", "constraintoward": "top"}
    return figure(traces, 390, width=110 * levels + 2 * BAR_WIDTH, xaxis=across, yaxis=down, plot_bgcolor=CLEAR)
