"""Maps side by side, with linked zoom."""

import html
from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from spatialgan.data.grid import Grid
from spatialgan.plots.style import CLEAR, LEGEND_BELOW, Trace, figure, text

BAR_WIDTH, PHONE_ROW = 110, 270
LONGEST_TITLE = 34


def panels_figure(
    panels: Sequence[Sequence[Trace]],
    columns: int,
    panel_width: int,
    grid: Grid | None = None,
    shape: Sequence[int] = (),
) -> go.Figure:
    """Panels row by row, each titled with its first trace's name. They cover the `grid`, or have a `shape`."""
    rows = -(-len(panels) // columns)
    layout: dict[str, Any] = {"annotations": [], "plot_bgcolor": CLEAR}
    down, across = grid.spacing if grid else (1.0, 1.0)
    height, width = (grid.height, grid.width) if grid else shape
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


def stacked(drawn: go.Figure) -> go.Figure:
    """The same maps one below the other, for a phone."""
    layout, traces = drawn.layout.to_plotly_json(), [trace.to_plotly_json() for trace in drawn.data]
    count = len(layout.get("annotations", ()))
    if count < 2 or "matches" not in layout.get("xaxis2", {}):
        return drawn
    middles = {}
    for index in range(count):
        suffix, top = str(index + 1) if index else "", 1 - (index + 0.12) / count
        layout[f"xaxis{suffix}"]["domain"], layout[f"yaxis{suffix}"]["domain"] = [0, 1], [top - 0.86 / count, top]
        middles[f"y{suffix}"] = top - 0.43 / count
    for trace in traces:
        if bar := trace.get("colorbar"):
            bar |= {"x": 1.02, "xanchor": "left", "y": middles[trace.get("yaxis", "y")], "len": 0.8 / count}
    return go.Figure({"data": traces, "layout": layout | {"height": count * PHONE_ROW + 90}}, _validate=False)
