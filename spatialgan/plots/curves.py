"""Response curves and sweeps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from spatialgan.data.dataset import Dataset
from spatialgan.diagnostics.conditioning.response import Curve
from spatialgan.diagnostics.conditioning.rules import CovariateUse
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


def level_order(values: Sequence[float], categorical: bool) -> list[int]:
    """Classes have no order of their own, so they are lined up by the data."""
    return np.argsort(values, kind="stable").tolist() if categorical else list(range(len(values)))


def _take(values: Sequence[Any], order: Sequence[int]) -> list[Any]:
    return [values[index] for index in order]


def _order_of(use: CovariateUse) -> list[int]:
    return level_order((use.response.observed or use.response.generated).mean, use.categorical)


def _levels(dataset: Dataset, use: CovariateUse, order: Sequence[int]) -> dict[str, Any]:
    title = next(
        (f"{each.name} ({each.units})" for each in dataset.covariates if each.name == use.name and each.units), use.name
    )
    return level_axis(_take(use.response.labels, order), title, () if use.categorical else use.response.values)


def _values(dataset: Dataset, use: CovariateUse) -> dict[str, Any]:
    target = dataset.target
    title = target.axis_title if target else "mean"
    from_zero = target is None or target.kind != "continuous"
    return axis(f"{use.band}: {title}" if use.band else title, rangemode="tozero" if from_zero else "normal")


def _with_interval(name: str, curve: Curve, order: list[int], colour: str, dash: str = "solid") -> list[Trace]:
    places = range(len(order))
    return [
        *band(name, places, _take(curve.low, order), _take(curve.high, order), colour, legendgroup=name),
        line(name, places, _take(curve.mean, order), colour, dash, legendgroup=name),
    ]


def response_figure(dataset: Dataset, use: CovariateUse, corrected: CovariateUse | None = None) -> go.Figure:
    """Means over real tiles with their intervals. With `corrected`, before and after a fix."""
    response, order = use.response, _order_of(use)
    traces = _with_interval("observed", response.observed, order, OBSERVED, "dash") if response.observed else []
    traces += _with_interval("before" if corrected else "generated", response.generated, order, GENERATED)
    if corrected:
        means = dict(zip(corrected.response.labels, corrected.response.generated.mean, strict=True))
        after = [means.get(label) for label in _take(response.labels, order)]
        traces.append(line("after", range(len(order)), after, GREEN))
    return by_level(traces, _levels(dataset, use, order), _values(dataset, use))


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
    if measure.target.kind != "continuous":
        return by_level(traces, levels, axis(title, rangemode="tozero"))
    # At least as wide as the tile's own variation, or rounding in a flat response would look like a curve.
    both, least = (*sweep.generated, *(sweep.expected or ())), float(np.nanstd(sweep.original[measure.band or 0]))
    margin = max(0.08 * np.ptp(both), (least - np.ptp(both)) / 2)
    return by_level(traces, levels, axis(title, range=[min(both) - margin, max(both) + margin]))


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
    return by_level(traces, levels, axis("mean of the edited cells"))


def _departure(use: CovariateUse, shown: Curve) -> np.ndarray:
    """From the observed curve of the model's own cells, since models may have been judged on different ones."""
    response = use.response
    return np.subtract(response.generated.relative().mean, (response.observed or shown).relative().mean) * shown.unit


def groups_figure(dataset: Dataset, groups: Mapping[str, Sequence[CovariateUse]]) -> go.Figure:
    """Each group's median curve, in a band from its lowest seed to its highest. All are at one overall level."""
    first = next(iter(groups.values()))[0]
    order, level = _order_of(first), first.response.observed or first.response.generated
    labels, places = _take(first.response.labels, order), range(len(order))
    traces = []
    for position, (name, uses) in enumerate(groups.items()):
        errors = [dict(zip(use.response.labels, _departure(use, level), strict=True)) for use in uses]
        curves = np.take(level.mean, order) + np.array(
            [[each.get(label, np.nan) for label in labels] for each in errors]
        )
        colour, group = group_colour(name, position), str(position)
        curves = curves.clip(0) if dataset.target and dataset.target.adds_up else curves
        if len(curves) > 1:
            traces += band(name, places, curves.min(0).tolist(), curves.max(0).tolist(), colour, legendgroup=group)
        traces.append(line(name, places, np.median(curves, 0).tolist(), colour, legendgroup=group))
    if first.response.observed:
        traces.append(line("observed", places, _take(level.mean, order), OBSERVED, "dash"))
    return by_level(traces, _levels(dataset, first, order), _values(dataset, first), 380)
