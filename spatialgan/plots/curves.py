"""Response curves and sweeps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from spatialgan.diagnostics.response import Curve, Response
from spatialgan.diagnostics.rules import CovariateFinding
from spatialgan.diagnostics.tile_sweep import TileSweep
from spatialgan.plots.style import (
    GENERATED,
    GREEN,
    OBSERVED,
    ORANGE,
    Trace,
    axis,
    band,
    by_level,
    faded,
    group_colour,
    level_axis,
    line,
)

PER_CELL = "mean per cell"
RELATIVE = "mean per cell ÷ overall mean"


def level_order(values: Sequence[float], categorical: bool) -> list[int]:
    """Classes have no order of their own, so they are lined up by the data."""
    return np.argsort(values, kind="stable").tolist() if categorical else list(range(len(values)))


def _take(values: Sequence[Any], order: Sequence[int]) -> list[Any]:
    return [values[index] for index in order]


def _order_of(finding: CovariateFinding) -> list[int]:
    response = finding.response
    return level_order((response.observed or response.generated).mean, finding.categorical)


def _with_interval(name: str, curve: Curve, order: list[int], colour: str, dash: str = "solid") -> list[Trace]:
    places = range(len(order))
    return [
        *band(name, places, _take(curve.low, order), _take(curve.high, order), colour, legendgroup=name),
        line(name, places, _take(curve.mean, order), colour, dash, legendgroup=name),
    ]


def response_figure(finding: CovariateFinding, corrected: Response | None = None) -> go.Figure:
    """Means over real tiles with their intervals. With `corrected`, before and after a fix."""
    response, order = finding.response, _order_of(finding)
    traces = _with_interval("observed", response.observed, order, OBSERVED, "dash") if response.observed else []
    traces += _with_interval("before" if corrected else "generated", response.generated, order, GENERATED)
    if corrected:
        means = dict(zip(corrected.labels, corrected.generated.mean, strict=True))
        traces.append(
            line("after", range(len(order)), [means.get(label) for label in _take(response.labels, order)], GREEN)
        )
    levels = level_axis(_take(response.labels, order), finding.name)
    return by_level(traces, levels, axis(PER_CELL, rangemode="tozero"))


def sweep_figure(sweep: TileSweep, chosen: int) -> go.Figure:
    order, measure = sweep.order, sweep.measure
    places = range(len(order))
    traces = [line("generated", places, _take(sweep.generated, order), GENERATED)]
    if sweep.expected:
        traces.insert(0, line("expected from the data", places, _take(sweep.expected, order), OBSERVED, "dash"))
    ring = {"size": 17, "symbol": "circle-open", "color": ORANGE, "line": {"width": 3}}
    traces.append(
        line("shown", [order.index(chosen)], [sweep.generated[chosen]], ORANGE, mode="markers", marker=ring)
        | {"showlegend": False}
    )
    values = () if sweep.covariate.categorical else sweep.values
    levels = level_axis(_take(sweep.labels, order), f"{sweep.covariate.name} set to", values)
    title = (
        measure.unit if measure.code is not None else f"mean of the edited cells ({measure.unit})".removesuffix(" ()")
    )
    return by_level(
        traces, levels, axis(title, rangemode="normal" if measure.target.kind == "continuous" else "tozero")
    )


def forming_figure(metrics: Sequence[Mapping[str, Any]], name: str, categorical: bool) -> go.Figure:
    """The sweep as training went on; earlier steps are fainter."""
    logged = [entry for entry in metrics if "sweeps" in entry]
    shown = [logged[index] for index in np.unique(np.geomspace(1, len(logged), 7).round().astype(int) - 1)]
    last = logged[-1]["sweeps"][name]
    order = level_order(last["expected"] or last["generated"], categorical)
    places = range(len(order))
    traces = (
        [line("expected from the data", places, _take(last["expected"], order), OBSERVED, "dash")]
        if last["expected"]
        else []
    )
    for position, entry in enumerate(shown, 1):
        latest = position == len(shown)
        colour = GENERATED if latest else faded(GENERATED, 0.12 + 0.35 * position / len(shown))
        curve = _take(entry["sweeps"][name]["generated"], order)
        traces.append(
            line(
                f"step {entry['step']:,}",
                places,
                curve,
                colour,
                showlegend=latest,
                mode="lines+markers" if latest else "lines",
            )
        )
    levels = level_axis(_take(last["labels"], order), f"{name} set to")
    return by_level(traces, levels, axis("mean per edited cell", rangemode="tozero"))


def groups_figure(groups: Mapping[str, Sequence[CovariateFinding]]) -> go.Figure:
    """Each group's median curve, in a band from its lowest seed to its highest."""
    first = next(iter(groups.values()))[0]
    order = _order_of(first)
    labels, places = _take(first.response.labels, order), range(len(order))
    traces = []
    for position, (name, findings) in enumerate(groups.items()):
        by_label = [
            dict(zip(each.response.labels, each.response.generated.relative().mean, strict=True)) for each in findings
        ]
        curves = np.array([[means.get(label, np.nan) for label in labels] for means in by_label])
        colour = group_colour(name, position)
        if len(curves) > 1:
            traces += band(
                name, places, curves.min(0).tolist(), curves.max(0).tolist(), colour, legendgroup=str(position)
            )
        traces.append(line(name, places, np.median(curves, 0).tolist(), colour, legendgroup=str(position)))
    if first.response.observed:
        traces.append(line("observed", places, _take(first.response.observed.relative().mean, order), OBSERVED, "dash"))
    return by_level(traces, level_axis(labels, first.name), axis(RELATIVE, rangemode="tozero"), 380)
