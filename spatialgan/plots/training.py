"""Figures over training steps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from spatialgan.diagnostics.verdicts import VERDICTS, labelled
from spatialgan.plots.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    SYMBOLS,
    VERDICT_COLOURS,
    Trace,
    axis,
    figure,
    group_colour,
    line,
    number,
    text,
)
from spatialgan.plots.tables import fault_kinds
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
    """Skill by step, with each checkpoint marked by its verdict. One that has no skill stands at the bottom."""
    scored = [each.scores.skill for each in history.diagnoses if not math.isnan(each.scores.skill)]
    usual = float(np.median(scored or [0]))
    floor = max(min(scored, default=0.0), min(-1.0, 3 * usual))  # one wild checkpoint would flatten the rest
    heights = {each.model: each.scores.skill if each.scores.skill > floor else floor for each in history.diagnoses}
    steps = [each.step for each in history.diagnoses]
    traces = [line("", steps, list(heights.values()), GREY, mode="lines", showlegend=False, hoverinfo="skip")]
    for verdict, symbol in zip(VERDICTS, SYMBOLS, strict=True):
        if alike := [each for each in history.diagnoses if each.verdict == verdict]:
            hover = [
                f"step {each.step:,}: skill {number(each.scores.skill)}<br>{text(fault_kinds(each))}" for each in alike
            ]
            marks = {"mode": "markers", "marker": {"size": 12, "symbol": symbol, "color": VERDICT_COLOURS[verdict]}}
            places = [each.step for each in alike], [heights[each.model] for each in alike]
            traces.append(line(labelled(verdict), *places, GREY, hovertext=hover, hoverinfo="text") | marks)
    marked = {"keep" if history.keep and history.keep.ok else "best": history.keep, "went wrong": history.went_wrong}
    notes = [
        {"x": each.step, "y": heights[each.model], "text": label, "showarrow": False, "yshift": 17}
        for label, each in marked.items()
        if each
    ]
    return figure(traces, 300, xaxis=axis("step"), yaxis=axis("skill"), annotations=notes, showlegend=True)
