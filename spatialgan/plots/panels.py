"""Map panels, and their layout with linked zoom."""

import html
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import qualitative

from spatialgan.data.dataset import Covariate, Dataset
from spatialgan.data.grid import Grid
from spatialgan.plots.style import CLEAR, LEGEND_BELOW, LONGEST_LABEL, Trace, figure, text

AMOUNT_COLOURS = ("#f4f1ea", "#fdd79a", "#f79a52", "#d9533a", "#942a5c", "#3b1358")
VALUE_COLOURS = ("#fde725", "#5ec962", "#21918c", "#3b528b", "#440154")
FORBIDDEN_COLOUR = "rgba(70,150,225,0.35)"
FORBIDDEN_KEY = "#b7d1e7"  # that tint over an empty cell, whatever the page's own colour
# Where a class's name says what it is, it gets the colour that map readers expect.
FAMILIAR = {
    r"water|lake|sea\b|river|ocean": ("#5aa9e6", "#2f78bd", "#9bd0f5"),
    r"forest|wood|conifer": ("#2e7d4f", "#1b5535", "#5ba36f", "#86b98a"),
    r"green|park|leisure": ("#8fce8f", "#c4e3b5"),
    r"centre|center|^continuous urban": ("#8c2440",),
    r"suburb|urban|built": ("#e39a7b", "#c9667a"),
    r"field|arable|farm|crop": ("#ebe0a9", "#d9c566"),
    r"grass|meadow|pasture": ("#b7d67a", "#d3e8a6"),
}
SPARE = tuple(qualitative.Safe[:10] + qualitative.Dark24)
HOVER_NAMES_UP_TO = 128 * 128
BAR_WIDTH = 110
LONGEST_TITLE = 28


@lru_cache(maxsize=4)
def class_colours(dataset: Dataset, band: int) -> dict[int, str]:
    scene = dataset.study.mosaic
    codes = np.unique(scene.covariates[band][scene.inside]).astype(int).tolist()
    left = {pattern: list(colours) for pattern, colours in FAMILIAR.items()}
    colours = {}
    for position, code in enumerate(codes):
        label = dataset.covariates[band].label(code).lower()
        familiar = next((free for pattern, free in left.items() if re.search(pattern, label)), None)
        colours[code] = familiar.pop(0) if familiar else SPARE[position % len(SPARE)]
    return colours


def heatmap(name: str, cells: np.ndarray, **options: Any) -> Trace:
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
        scene = dataset.study.mosaic
        low, high = np.quantile(
            scene.covariates[band][scene.inside][:: scene.inside.sum() // 20_000 + 1], [0, 0.995]
        ).tolist()
        return [heatmap(covariate.name, cells, colorscale=_scale(VALUE_COLOURS), zmin=low, zmax=high, showscale=True)]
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
        heatmap(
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
    traces = [heatmap(name, cells, colorscale=_scale(AMOUNT_COLOURS, 1.8), zmin=0, zmax=top, showscale=bool(unit))]
    if unit:
        traces[0]["colorbar"] = {"title": {"text": text(unit), "side": "right"}}
    if forbidden is not None and forbidden.any():
        tint = {
            "colorscale": [[0, CLEAR], [1, FORBIDDEN_COLOUR]],
            "zmin": 0,
            "zmax": 1,
            "hoverinfo": "skip",
            "hovertemplate": None,
        }
        traces.append(heatmap("forbidden", forbidden.astype(np.uint8), **tint))
        traces += [_key("forbidden cells", FORBIDDEN_KEY)] if unit else []
    return traces


def panels_figure(
    panels: Sequence[Sequence[Trace]], columns: int, panel_width: int, grid: Grid | None = None
) -> go.Figure:
    """Panels row by row, each titled with its first trace's name."""
    rows = -(-len(panels) // columns)
    layout: dict[str, Any] = {"annotations": [], "plot_bgcolor": CLEAR}
    down, across = grid.spacing if grid else (1.0, 1.0)
    height, width = panels[0][0]["z"].shape
    row_height = round(panel_width * np.clip(height * down / (width * across), 0.6, 1.1))
    traces = []
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        suffix = str(index + 1) if index else ""
        x = [(column + 0.02) / columns, (column + 0.98) / columns]
        y = [1 - (row + 0.98) / rows, 1 - (row + (0.1 if rows > 1 else 0.02)) / rows]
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
        place = {"x": 0.5, "y": 1, "xref": f"x{suffix} domain", "yref": f"y{suffix} domain", "yanchor": "bottom"}
        layout["annotations"].append(
            {"text": text(html.unescape(panel[0]["name"]), LONGEST_TITLE), "showarrow": False} | place
        )
        for trace in panel:
            bar: dict[str, Any] = {"thickness": 10, "len": 0.9 / rows, "y": sum(y) / 2, "outlinewidth": 0}
            if "colorbar" not in trace:  # a covariate's own scale goes to the left of its panel
                bar |= {"x": 0, "xanchor": "right"}
            placed = {"colorbar": trace.get("colorbar", {}) | bar} if trace.get("showscale") else {}
            traces.append(trace | {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"} | placed)
    names = [trace["name"] for trace in traces if trace["type"] == "scatter" and "name" in trace]
    keys, per_line = len(names), 2 if any(len(name) > 26 for name in names) else 4
    legend = LEGEND_BELOW | {"font": {"size": 11}, "itemclick": False, "itemdoubleclick": False}
    return figure(
        traces,
        rows * row_height + 60 + 20 * (keys // per_line),
        width=columns * panel_width + BAR_WIDTH,
        legend=legend,
        showlegend=bool(keys),
        **layout,
    )
