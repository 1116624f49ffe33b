"""Figures over training steps."""

from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from spatialgan.diagnostics.verdicts import VERDICTS, labelled
from spatialgan.plots.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    VERDICT_COLOURS,
    Trace,
    axis,
    figure,
    group_colour,
    level_axis,
    line,
)
from spatialgan.workflows.history import History

Metrics = Sequence[Mapping[str, Any]]
FEW_POINTS, MOST_POINTS = 8, 400


def _series(metrics: Metrics, key: str, name: str, colour: str, dash: str = "solid") -> list[Trace]:
    logged = [entry for entry in metrics if key in entry]
    logged = logged[:: len(logged) // MOST_POINTS + 1]
    steps, values = [entry["step"] for entry in logged], [entry[key] for entry in logged]
    mode = "lines" if len(logged) > FEW_POINTS else "lines+markers"  # a line alone would hide a single point
    return [line(name, steps, values, colour, dash, mode=mode, showlegend=True)] if logged else []


def losses_figure(metrics: Metrics) -> go.Figure:
    colours = {"generator": BLUE, "discriminator": ORANGE, "paired": GREEN}
    traces = [trace for key, colour in colours.items() for trace in _series(metrics, key, key, colour)]
    return figure(traces, xaxis=axis("step"), yaxis=axis("loss"))


def scores_figure(metrics: Metrics) -> go.Figure:
    """Mismatched pairs score like real ones exactly when the discriminator does not see the condition."""
    styles = {"real": (GREEN, "solid"), "fake": (BLUE, "dash"), "mismatched": (PINK, "dot")}
    traces = [trace for key, style in styles.items() for trace in _series(metrics, key, key, *style)]
    return figure(traces, 280, xaxis=axis("step"), yaxis=axis("discriminator's score"))


def groups_over_steps(groups: Mapping[str, Sequence[Metrics]], key: str, title: str) -> go.Figure:
    """A line per run. The key "gap" is the real score less the mismatched one."""
    traces = []
    for position, (name, runs) in enumerate(groups.items()):
        for seed, metrics in enumerate(runs):
            metrics = [{**entry, "gap": entry["real"] - entry["mismatched"]} for entry in metrics if "real" in entry]
            thin = {
                "legendgroup": str(position),
                "showlegend": seed == 0,
                "line": {"width": 1.4, "color": group_colour(name, position)},
            }
            traces += [trace | thin for trace in _series(metrics, key, name, GREY)]
    return figure(traces, 340, xaxis=axis("step"), yaxis=axis(title))


def history_figure(history: History) -> go.Figure:
    verdicts = [
        verdict
        for verdict in VERDICTS
        if verdict == "healthy" or any(each.verdict == verdict for each in history.diagnoses)
    ]
    steps = [each.step for each in history.diagnoses]
    marker = {"size": 13, "color": [VERDICT_COLOURS[each.verdict] for each in history.diagnoses]}
    places = [verdicts.index(each.verdict) for each in history.diagnoses]
    trace = line(
        "verdict", steps, places, GREY, marker=marker, line={"shape": "hv", "width": 1, "color": GREY}, hoverinfo="x"
    )
    marked = {"keep": history.keep, "went wrong": history.went_wrong}
    notes = [
        {
            "x": each.step,
            "y": verdicts.index(each.verdict),
            "text": label,
            "showarrow": False,
            "yshift": 16,
            "xanchor": "left",
        }
        for label, each in marked.items()
        if each
    ]
    rows = level_axis([labelled(verdict) for verdict in verdicts]) | {"range": [-0.5, len(verdicts) - 0.2]}
    return figure(
        [trace], 130 + 45 * len(verdicts), xaxis=axis("step"), yaxis=rows, annotations=notes, showlegend=False
    )
