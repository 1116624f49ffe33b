"""Colours that mean the same everywhere and read on light and dark, and the layout that figures share."""

import html
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

from spatialgan.diagnostics.verdicts import Verdict

Trace = dict[str, Any]

# From Okabe and Ito's and Paul Tol's colour-blind-safe palettes.
BLUE, ORANGE, GREEN, PINK, SKY, RED, GREY = "#2b83c6", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#858b94"
SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, RED, "#999933", "#8877cc")
GENERATED, OBSERVED = BLUE, GREY
CLEAR = "rgba(0,0,0,0)"
ARRANGEMENT_COLOURS = {
    "generator only": RED,
    "concatenation": ORANGE,
    "projection": BLUE,
    "projection + mismatch": GREEN,
}
VERDICT_COLOURS: dict[Verdict, str] = {
    "healthy": GREEN,
    "flat": RED,
    "weak": ORANGE,
    "inverted": PINK,
    "collapsed": SKY,
    "unrelated": "#8877cc",
    "exaggerated": "#999933",
    "flawed": "#b8651b",
    "inconclusive": GREY,
    "broken": "#cc3344",
}
# One for each verdict, worst first, so that none relies on colour alone.
SYMBOLS = (
    "x",
    "triangle-down",
    "hourglass",
    "square",
    "triangle-up",
    "diamond",
    "hexagon",
    "cross",
    "pentagon",
    "circle",
)
LONGEST_LABEL, LONGEST_TITLE = 44, 36
MOST_NUMBERS_ACROSS, MOST_LEVELS_ACROSS, MOST_NAMES_ACROSS = 12, 10, 6
LEGEND_BELOW = {"orientation": "h", "x": 0, "xref": "container", "y": 0, "yref": "container", "traceorder": "normal"}


def text(value: str, longest: int | None = None) -> str:
    """Plotly reads tags and links in any label, so users' text is escaped."""
    if longest and len(value) > longest:
        value = f"{value[: longest // 3]}…{value[longest // 3 + 1 - longest :]}"
    return html.escape(value, quote=False)


def wrapped(label: str, width: int, lines: int) -> str:
    return "<br>".join(map(text, textwrap.wrap(label, width, max_lines=lines, placeholder="…")))


def faded(colour: str, opacity: float = 0.2) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def group_colour(name: str, position: int) -> str:
    return ARRANGEMENT_COLOURS.get(name, SERIES[position % len(SERIES)])


def figure(traces: Sequence[Trace], height: int = 320, **layout: Any) -> go.Figure:
    shared = {
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 28, "b": 10},
        "modebar": {"bgcolor": CLEAR, "color": GREY, "activecolor": BLUE},
        "legend": LEGEND_BELOW,
        # Ticks may be shortened, so the levels' whole names are kept here for the CSV.
        "meta": {name: layout[name].pop("levels") for name in ("xaxis", "yaxis") if "levels" in layout.get(name, {})},
    }
    # Validating every property would take longer than the diagnosis; the tests validate instead.
    return go.Figure({"data": list(traces), "layout": shared | layout}, _validate=False)


def toolbar(drawn: go.Figure, file_name: str) -> dict[str, Any]:
    """A toolbar that always shows, with the SVG download and, for maps, the way back from a zoom."""
    zooms = drawn.data and drawn.data[0].type in ("heatmap", "image")
    return {
        "displaylogo": False,
        "displayModeBar": True,
        "modeBarButtons": [["resetScale2d", "toImage"] if zooms else ["toImage"]],
        "toImageButtonOptions": {"format": "svg", "filename": file_name},
    }


def axis(title: str = "", **options: Any) -> dict[str, Any]:
    return {"title": {"text": wrapped(title, LONGEST_TITLE, 2)}, "automargin": True} | options


def fits_across(labels: Sequence[str]) -> bool:
    """Whether these labels stay apart along the bottom of a narrow figure."""
    if all(len(label) <= 4 for label in labels):
        return len(labels) <= MOST_NUMBERS_ACROSS
    is_short = all(len(textwrap.wrap(label, 8, break_long_words=False)) <= 2 for label in labels)
    is_short = is_short and all(len(word) <= 8 for label in labels for word in label.split())
    return len(labels) <= (MOST_LEVELS_ACROSS if is_short else MOST_NAMES_ACROSS)


def level_axis(labels: Sequence[str], title: str = "", values: Sequence[float] = ()) -> dict[str, Any]:
    """Levels stand at 0, 1, 2 and so on, so that two with one label are never merged. The CSV has any `values`."""
    across = 26 if len(labels) <= 2 else 14 if len(labels) <= MOST_NAMES_ACROSS else 8
    width, lines = (across, 3) if fits_across(labels) else (26, 2)
    ticks: dict[str, Any] = {
        "tickvals": list(range(len(labels))),
        "ticktext": [wrapped(label, width, lines) for label in labels],
    }
    ticks["ticklabeloverflow"] = "allow"  # or a narrow figure drops its last class's name
    return axis(
        title, range=[-0.5, len(labels) - 0.5], zeroline=False, showgrid=False, levels=list(values or labels), **ticks
    )


def by_level(
    traces: Sequence[Trace], levels: dict[str, Any], values: dict[str, Any], height: int = 320, **layout: Any
) -> go.Figure:
    """Levels along the bottom or, if there are too many for their labels to fit there, down the side."""
    count = len(levels["levels"])
    if fits_across([f"{level:.3g}" if isinstance(level, float) else level for level in levels["levels"]]):
        return figure(traces, height, xaxis=levels, yaxis=values, hovermode="x unified", **layout)
    turned = []
    for trace in traces:
        changes = {"x": trace["y"], "y": trace["x"], "orientation": "h"} | (
            {"fill": "tonextx"} if "fill" in trace else {}
        )
        turned.append(
            trace | changes | {"cliponaxis": False} | ({"xaxis": "x2", "yaxis": "y"} if "yaxis" in trace else {})
        )
    second = {"xaxis2": layout["yaxis2"] | {"overlaying": "x", "side": "top"}} if "yaxis2" in layout else {}
    row = 27 if any("<br>" in tick for tick in levels["ticktext"]) else 17
    side = levels | {"tickfont": {"size": 10}, "title": {"text": ""}}
    return figure(
        turned, max(height, height - 170 + row * count), xaxis=values, yaxis=side, hovermode="y unified", **second
    )


def line(
    name: str, x: Sequence[Any], y: Sequence[float | None], colour: str, dash: str = "solid", **options: Any
) -> Trace:
    style = {"line": {"color": colour, "dash": dash, "width": 2.2}, "marker": {"color": colour, "size": 7}}
    return (
        {"type": "scatter", "name": text(name), "x": list(x), "y": list(y), "mode": "lines+markers"} | style | options
    )


def band(
    name: str, x: Sequence[Any], low: Sequence[float], high: Sequence[float], colour: str, **options: Any
) -> list[Trace]:
    edge = {"mode": "lines", "line": {"width": 0}, "showlegend": False, "hoverinfo": "skip"}
    return [
        line(f"{name}, low", x, low, colour) | edge | options | {"showlegend": False},
        line(f"{name}, high", x, high, colour) | edge | {"fill": "tonexty", "fillcolor": faded(colour)} | options,
    ]


def number(value: float | None, digits: int = 2) -> str:
    return "–" if value is None or math.isnan(value) else f"{value:z.{digits}f}"
