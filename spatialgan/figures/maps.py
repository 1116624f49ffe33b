"""Maps with linked zoom and one colour scale."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import qualitative

from spatialgan.data.dataset import Covariate, Dataset
from spatialgan.data.grid import Grid
from spatialgan.diagnostics.preview import MAP_SIDE, Preview
from spatialgan.figures.style import LONGEST_LABEL, Trace, figure, text

AMOUNT_COLOURS = ("#f4f1ea", "#fdd79a", "#f79a52", "#d9533a", "#942a5c", "#3b1358")
VALUE_COLOURS = ("#fde725", "#5ec962", "#21918c", "#3b528b", "#440154")
FORBIDDEN_COLOUR = "rgba(70,150,225,0.35)"
# Where a class's name says what it is, it gets the colour that map readers expect.
FAMILIAR = {
    r"water|lake|sea\b|river|ocean": ("#5aa9e6", "#2f78bd", "#9bd0f5"),
    r"forest|wood|conifer": ("#2e7d4f", "#1b5535", "#5ba36f", "#86b98a"),
    r"centre|center|^continuous urban": ("#8c2440",),
    r"suburb|urban|built": ("#e39a7b", "#c9667a"),
    r"field|arable|farm|crop": ("#ebe0a9", "#d9c566"),
    r"grass|meadow|pasture": ("#b7d67a", "#d3e8a6"),
}
SPARE = tuple(qualitative.Safe[:10] + qualitative.Dark24)
HOVER_NAMES_UP_TO = 128 * 128


@lru_cache(maxsize=4)
def class_colours(dataset: Dataset, band: int) -> dict[int, str]:
    scene = dataset.study.scene
    codes = np.unique(scene.covariates[band][scene.inside]).astype(int).tolist()
    left = {pattern: list(colours) for pattern, colours in FAMILIAR.items()}
    colours = {}
    for position, code in enumerate(codes):
        label = dataset.covariates[band].label(code).lower()
        familiar = next((free for pattern, free in left.items() if re.search(pattern, label)), None)
        colours[code] = familiar.pop(0) if familiar else SPARE[position % len(SPARE)]
    return colours


def _heatmap(name: str, cells: np.ndarray, **options: Any) -> Trace:
    hover = {"hovertemplate": "%{z:.3~g}<extra></extra>", "hoverongaps": False}
    # Whole numbers with no gaps travel as bytes, a quarter of the size.
    small = bool(((cells >= 0) & (cells < 256) & (cells == np.round(cells))).all())
    return (
        {
            "type": "heatmap",
            "name": text(name),
            "z": cells.astype(np.uint8 if small else np.float32),
            "showscale": False,
        }
        | hover
        | options
    )


def _scale(colours: Sequence[str], power: float = 1.0) -> list[list[Any]]:
    return [[(position / (len(colours) - 1)) ** power, colour] for position, colour in enumerate(colours)]


def covariate_panel(dataset: Dataset, band: int, cells: np.ndarray) -> list[Trace]:
    covariate: Covariate = dataset.covariates[band]
    if not covariate.categorical:
        scene = dataset.study.scene
        low, high = np.quantile(
            scene.covariates[band][scene.inside][:: scene.inside.sum() // 20_000 + 1], [0, 0.995]
        ).tolist()
        return [_heatmap(covariate.name, cells, colorscale=_scale(VALUE_COLOURS), zmin=low, zmax=high, showscale=True)]
    colours = class_colours(dataset, band)
    positions = np.where(np.isin(cells, list(colours)), np.searchsorted(list(colours), cells), np.nan)
    steps = [
        [(position + edge) / len(colours), colour]
        for position, colour in enumerate(colours.values())
        for edge in (0, 1)
    ]
    hover: dict[str, Any] = {"hoverinfo": "skip", "hovertemplate": None}
    if cells.size <= HOVER_NAMES_UP_TO:
        names = np.array([*(text(covariate.label(code)) for code in colours), ""])
        hover = {
            "text": names[np.nan_to_num(positions, nan=-1).astype(int)].tolist(),
            "hovertemplate": "%{text}<extra></extra>",
        }
    keys = [_key(covariate.label(code), colour) for code, colour in colours.items()]
    return [
        _heatmap(
            covariate.name,
            positions,
            colorscale=steps,
            zmin=-0.5,
            zmax=len(colours) - 0.5,
            meta={"codes": list(colours)},
            **hover,
        ),
        *keys,
    ]


def _key(name: str, colour: str) -> Trace:
    marker = {"color": colour, "symbol": "square", "size": 11}
    return {
        "type": "scatter",
        "name": text(name, LONGEST_LABEL),
        "x": [None],
        "y": [None],
        "mode": "markers",
        "marker": marker,
    }


def top_of(*amounts: np.ndarray) -> float:
    """A colour scale's end that a few outliers do not set."""
    occupied = np.concatenate([cells[cells > 0] for cells in amounts])
    return float(np.quantile(occupied, 0.98)) if occupied.size else 1.0


def amount_panel(
    name: str, cells: np.ndarray, top: float, forbidden: np.ndarray | None = None, unit: str | None = None
) -> list[Trace]:
    """With a `unit`, it carries the colour bar. Forbidden cells are tinted, so whatever stands on them shows."""
    traces = [_heatmap(name, cells, colorscale=_scale(AMOUNT_COLOURS, 1.8), zmin=0, zmax=top, showscale=bool(unit))]
    if unit:
        traces[0]["colorbar"] = {"title": {"text": text(unit), "side": "right"}}
    if forbidden is not None and forbidden.any():
        tint = {
            "colorscale": [[0, "rgba(0,0,0,0)"], [1, FORBIDDEN_COLOUR]],
            "zmin": 0,
            "zmax": 1,
            "hoverinfo": "skip",
            "hovertemplate": None,
        }
        traces.append(_heatmap("forbidden", forbidden.astype(np.uint8), **tint))
        traces += [_key("forbidden cells", FORBIDDEN_COLOUR)] if unit else []
    return traces


def panels_figure(
    panels: Sequence[Sequence[Trace]], columns: int, row_height: int, grid: Grid | None = None, titled: bool = True
) -> go.Figure:
    """Panels row by row, each titled with its first trace's name."""
    rows = -(-len(panels) // columns)
    layout: dict[str, Any] = {"annotations": [], "plot_bgcolor": "rgba(0,0,0,0)"}
    down, across = grid.spacing if grid else (1.0, 1.0)
    traces = []
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        suffix = str(index + 1) if index else ""
        x = [(column + 0.02) / columns, (column + 0.98) / columns]
        y = [1 - (row + 0.98) / rows, 1 - (row + (0.09 if titled and rows > 1 else 0.02)) / rows]
        height, width = panel[0]["z"].shape
        layout[f"xaxis{suffix}"] = {
            "domain": x,
            "anchor": f"y{suffix}",
            "visible": False,
            "range": [-0.5, width - 0.5],
            "constrain": "domain",
        }
        layout[f"yaxis{suffix}"] = {
            "domain": y,
            "anchor": f"x{suffix}",
            "visible": False,
            "range": [height - 0.5, -0.5],
            "constrain": "domain",
        }
        layout[f"yaxis{suffix}"] |= {"constraintoward": "top"} | (
            {"matches": "y"} if index else {"scaleanchor": "x", "scaleratio": down / across}
        )
        layout[f"xaxis{suffix}"] |= {"matches": "x"} if index else {}
        if titled:
            place = {"x": 0.5, "y": 1, "xref": f"x{suffix} domain", "yref": f"y{suffix} domain", "yanchor": "bottom"}
            layout["annotations"].append({"text": panel[0]["name"], "showarrow": False} | place)
        for trace in panel:
            bar: dict[str, Any] = {"thickness": 10, "len": 0.9 / rows, "y": sum(y) / 2, "outlinewidth": 0}
            if trace.get("showscale") and "colorbar" not in trace:  # a covariate's own scale goes below its panel
                bar = {
                    "orientation": "h",
                    "thickness": 8,
                    "x": sum(x) / 2,
                    "len": 0.8 / columns,
                    "y": y[0],
                    "yanchor": "top",
                    "ypad": 2,
                    "outlinewidth": 0,
                }
            placed = {"colorbar": trace.get("colorbar", {}) | bar} if trace.get("showscale") else {}
            traces.append(trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} | placed)
    keys = sum(trace["type"] == "scatter" for trace in traces)
    legend = {
        "orientation": "h",
        "x": 1,
        "xanchor": "right",
        "y": 0,
        "yanchor": "top",
        "itemclick": False,
        "itemdoubleclick": False,
    }
    legend |= {"x": 0, "xanchor": "left", "font": {"size": 10}} if keys > 8 else {}
    return figure(traces, rows * row_height + 60 + 22 * (keys // 4), legend=legend, showlegend=bool(keys), **layout)


def unit_of(dataset: Dataset) -> str:
    named = len(dataset.attributes) == 1 and dataset.attributes != ("count",)
    return f"{dataset.attributes[0]} per cell" if named else "per cell"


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
    return panels_figure(panels, len(panels) if len(panels) <= 4 else 3, 250 if len(panels) >= 4 else 300, first.grid)


def data_maps(dataset: Dataset, band: int, overlay: bool = False) -> go.Figure:
    """A covariate and the target. With `overlay`, also one over the other, where a shift between them would show."""
    shown = dataset.showcase(MAP_SIDE)
    scene = dataset.part(shown)
    panels = [covariate_panel(dataset, band, scene.covariates[band])]
    if dataset.target:
        total = scene.target.sum(0)
        top, forbidden = top_of(total), scene.forbidden & scene.inside
        if overlay:
            shades = {"colorscale": [[0, "rgba(0,0,0,0.25)"], [1, "#000"]], "zmin": 0, "zmax": top}
            under = panels[0][0] | {"name": "overlay", "opacity": 0.6, "showscale": False}
            panels.append([under, _heatmap("target over covariate", np.where(total > 0, total, np.nan), **shades)])
        panels.append(amount_panel("observed", np.where(scene.inside, total, np.nan), top, forbidden, unit_of(dataset)))
    return panels_figure(panels, len(panels), 300, dataset.grid.part(shown))


def tile_maps(
    dataset: Dataset, band: int, covariate: np.ndarray | None, outputs: Mapping[str, np.ndarray], top: float
) -> go.Figure:
    last = list(outputs)[-1]
    panels = [
        amount_panel(name, cells, top, unit=unit_of(dataset) if name == last else None)
        for name, cells in outputs.items()
    ]
    panels = panels if covariate is None else [covariate_panel(dataset, band, covariate), *panels]
    return panels_figure(panels, len(panels), 270)


def generated_maps(dataset: Dataset, preview: Preview) -> go.Figure:
    """A sample as `generate` writes it, with nothing on forbidden cells."""
    scene = preview.scene
    forbidden = scene.forbidden & scene.inside
    sample = amount_panel(
        "generated", np.where(forbidden, 0, preview.after_mask), top_of(preview.after_mask), forbidden, unit_of(dataset)
    )
    return panels_figure(
        [covariate_panel(dataset, 0, np.where(scene.inside, scene.covariates[0], np.nan)), sample], 2, 330, preview.grid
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
    drawn = panels_figure([[*covariate_panel(dataset, band, covariate), lattice | unseen]], 1, 330)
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

    across = ticks([text(label, 18) for label in labels]) | {"side": "top"}
    down = ticks([f"noise {seed + 1}" for seed in range(seeds)]) | {"autorange": "reversed", "scaleanchor": "x"}
    return figure([picture], 460, xaxis=across, yaxis=down, plot_bgcolor="rgba(0,0,0,0)")
