"""Use of the noise against use of the condition."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS
from spatialgan.diagnostics.verdicts import VERDICTS, Verdict, labelled
from spatialgan.plots.style import BLUE, GREY, SERIES, SYMBOLS, VERDICT_COLOURS, Trace, axis, faded, figure, line, text

Step = tuple[str, float, float]  # a label, the gain and the noise ratio
LEFT, RIGHT, TOP = -0.8, 2.0, 3.0
HEADROOM = 0.35  # for the regions' names


def point_of(diagnosis: Diagnosis, label: str) -> Step | None:
    conditioning = diagnosis.conditioning
    if conditioning is None or math.isnan(conditioning.gain) or math.isnan(conditioning.noise.ratio):
        return None
    return label, conditioning.gain, conditioning.noise.ratio


def run_path(metrics: Sequence[Mapping[str, Any]]) -> list[Step]:
    placed = [entry for entry in metrics if entry.get("gain") is not None and entry.get("noise_ratio") is not None]
    return [(f"step {entry['step']:,}", entry["gain"], entry["noise_ratio"]) for entry in placed]


def mismatch_path(diagnoses: Sequence[Diagnosis]) -> list[Step]:
    return [point for each in diagnoses if (point := point_of(each, f"weight {each.training['mismatch_weight']:g}"))]


def _trace(name: str, steps: Sequence[Step], colour: str, **options: Any) -> Trace:
    """Points beyond the frame stand on its edge; hovering gives their true place."""
    x = [min(max(gain, LEFT + 0.04), RIGHT - 0.04) for _, gain, _ in steps]
    y = [min(noise, TOP - 0.05) for _, _, noise in steps]
    hover = [f"{text(label)}<br>gain {gain:.2f}, noise ratio {noise:.2f}" for label, gain, noise in steps]
    return line(name, x, y, colour, hovertext=hover, hoverinfo="text", cliponaxis=False) | options


def collapse_figure(models: Mapping[str, Diagnosis], paths: Mapping[str, Sequence[Step]] | None = None) -> go.Figure:
    limits = next((each.thresholds for each in models.values()), DEFAULT_THRESHOLDS)
    regions: dict[Verdict, tuple[float, float, float, float]] = {
        "inverted": (LEFT, -limits.flat_amplitude, 0, TOP),
        "flat": (-limits.flat_amplitude, limits.flat_amplitude, 0, TOP),
        "weak": (limits.flat_amplitude, limits.weak_gain, 0, TOP),
        "collapsed": (limits.weak_gain, limits.exaggerated_gain, 0, limits.collapsed_ratio),
        "healthy": (limits.weak_gain, limits.exaggerated_gain, limits.collapsed_ratio, TOP),
        "exaggerated": (limits.exaggerated_gain, RIGHT, 0, TOP),
    }
    shapes, names = [], []
    for verdict, (left, right, bottom, top) in regions.items():
        fill = {"fillcolor": faded(VERDICT_COLOURS[verdict], 0.13), "line": {"width": 0}, "layer": "below"}
        shapes.append(
            {"type": "rect", "x0": left, "x1": right, "y0": bottom, "y1": top if top < TOP else TOP + HEADROOM} | fill
        )
        names.append(
            {
                "text": verdict,
                "x": left,
                "xanchor": "left",
                "y": top if top < TOP else TOP + HEADROOM,
                "yanchor": "top",
                "showarrow": False,
            }
        )

    traces = []
    for position, (name, steps) in enumerate((paths or {}).items()):
        arrows = {"symbol": "arrow", "angleref": "previous", "size": 9, "color": (BLUE, SERIES[7])[position % 2]}
        far_end = max(steps, key=lambda step: math.dist(step[1:], (1, 1)), default=None)
        ends = [text(step[0]) if step is far_end else "" for step in steps]
        options = {"mode": "lines+markers+text", "marker": arrows, "text": ends, "textposition": "top center"}
        traces += [_trace(name, steps, str(arrows["color"]), **options)] if len(steps) > 1 else []
    by_verdict: dict[Verdict, list[Step]] = {}
    for name, diagnosis in models.items():
        if point := point_of(diagnosis, name):
            by_verdict.setdefault(diagnosis.verdict, []).append(point)
    for verdict, steps in by_verdict.items():
        marker = {
            "size": 15 if len(models) == 1 else 11,
            "symbol": SYMBOLS[list(VERDICTS).index(verdict)],
            "color": VERDICT_COLOURS[verdict],
            "line": {"width": 1, "color": GREY},
        }
        name = f"this model: {labelled(verdict)}" if len(models) == 1 else labelled(verdict)
        traces.append(_trace(name, steps, GREY, mode="markers", marker=marker))
    traces.append(
        _trace(
            "the data", [("the data", 1, 1)], GREY, mode="markers", marker={"symbol": "star", "size": 16, "color": GREY}
        )
    )
    across = axis("use of the condition (gain)", range=[LEFT, RIGHT], showgrid=False, zeroline=False)
    up = axis("use of the noise (noise ratio)", range=[0, TOP + HEADROOM], showgrid=False, zeroline=False)
    return figure(traces, 430, xaxis=across, yaxis=up, shapes=shapes, annotations=names, showlegend=True)
