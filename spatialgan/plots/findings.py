"""The picture that comes with a finding or a score."""

import numpy as np
import plotly.graph_objects as go

from spatialgan.diagnostics.findings import Chart, Image, Series
from spatialgan.plots.shading import AMOUNT_COLOURS, SIGNED_COLOURS, colour_scale, heatmap
from spatialgan.plots.style import (
    CLEAR,
    GENERATED,
    OBSERVED,
    Trace,
    axis,
    band,
    by_level,
    faded,
    figure,
    level_axis,
    line,
    text,
    wrapped,
)
from spatialgan.stats.arithmetic import figures

FAR_FROM_ZERO = 0.1
HEIGHT, MOST_TICKS, MOST_BARS = 310, 9, 2


def picture_figure(picture: Chart | Image) -> go.Figure:
    return _image(picture) if isinstance(picture, Image) else chart_figure(picture)


def as_curve(chart: Chart, covariate: str) -> Chart:
    """A response by class, with the classes lined up by the data."""
    if chart.x_title or chart.reference is None:
        return chart
    order = np.argsort(chart.reference.values, kind="stable")

    def lined_up(series: Series) -> Series:
        parts = {name: getattr(series, name) for name in ("values", "low", "high")}
        return series.model_copy(update={name: tuple(np.take(part, order)) for name, part in parts.items() if part})

    changes = {"generated": lined_up(chart.generated), "reference": lined_up(chart.reference)}
    return chart.model_copy(update=changes | {"labels": tuple(chart.labels[at] for at in order), "x_title": covariate})


def chart_figure(chart: Chart, bars: bool = False) -> go.Figure:
    """Lines along an axis that has an order, and otherwise bars."""
    places, values = range(len(chart.labels)), axis(chart.y_title)
    if chart.logarithmic:
        positive = [value for value in chart.generated.values if value > 0] or [1.0]
        values |= {"type": "log", "dtick": 1 if max(positive) > 30 * min(positive) else None}
    if not chart.x_title:
        pairs = [(chart.reference, faded(OBSERVED, 0.55)), (chart.generated, GENERATED)]
        traces = [_bars(series, colour) for series, colour in pairs if series]
        heights = np.concatenate([trace["y"] for trace in traces])
        if chart.reference and 0 < np.ptp(heights) < FAR_FROM_ZERO * heights.min():  # as with kelvins
            points = {"type": "scatter", "mode": "markers"}
            traces = [trace | points | {"marker": trace["marker"] | {"size": 13}} for trace in traces]
        elif len(places) <= MOST_BARS:  # a bar of 0 would not show
            traces = [
                trace | {"text": [figures(value) for value in trace["y"]], "textposition": "auto"} for trace in traces
            ]
        return by_level(
            traces,
            level_axis(chart.labels),
            values,
            HEIGHT,
            showlegend=True,
            bargap=0.6 if len(places) <= MOST_BARS else 0.25,
        )
    traces = _curve(chart.reference, OBSERVED, "dash") if chart.reference else []
    traces += [_bars(chart.generated, GENERATED)] if bars else _curve(chart.generated, GENERATED, "solid")
    levels = level_axis(chart.labels, chart.x_title, _numbers(chart.labels))
    if not _numbers(chart.labels):
        return by_level(traces, levels, values, HEIGHT, showlegend=True)
    levels |= {key: levels[key][:: -(-len(places) // MOST_TICKS)] for key in ("tickvals", "ticktext")}
    return figure(traces, HEIGHT, xaxis=levels, yaxis=values, showlegend=True)


def _numbers(labels: tuple[str, ...]) -> list[float]:
    """For the CSV, where all the labels are numbers."""
    try:
        return [float(label.replace(",", "")) for label in labels]
    except ValueError:
        return []


def _curve(series: Series, colour: str, dash: str) -> list[Trace]:
    places = range(len(series.values))
    around = band(series.name, places, series.low, series.high, colour) if series.low else []
    return [*around, line(series.name, places, series.values, colour, dash)]


def _bars(series: Series, colour: str) -> Trace:
    places, values = list(range(len(series.values))), list(series.values)
    trace = {"type": "bar", "name": text(series.name), "x": places, "y": values, "marker": {"color": colour}}
    if not series.low:
        return trace
    above, below = np.subtract(series.high, values).tolist(), np.subtract(values, series.low).tolist()
    return trace | {"error_y": {"array": above, "arrayminus": below, "color": OBSERVED, "thickness": 1.2}}


def _image(image: Image) -> go.Figure:
    cells = np.array(image.cells, float)
    low, high = float(np.nanmin(cells, initial=0)), float(np.nanmax(cells, initial=0))
    signed, top = low < -0.3 * high, max(high, -low) or 1.0
    shades = (
        {"zmin": -top, "colorscale": colour_scale(SIGNED_COLOURS)}
        if signed
        else {"zmin": 0, "colorscale": colour_scale(AMOUNT_COLOURS)}
    )
    row, column = image.origin or (1, 1)
    bar = {"title": {"text": wrapped(image.unit, 34, 2), "side": "right"}, "thickness": 10, "outlinewidth": 0}
    traces = [heatmap(image.title, cells, zmax=top, x0=column, y0=row, showscale=True, colorbar=bar, **shades)]
    if row < 0 and column < 0:  # the axes are displacements, so a right model has its peak at 0
        cross = {"symbol": "circle-open", "size": 13, "color": GENERATED, "line": {"width": 2.5}}
        traces.append(
            line("where the peak should be", [0], [0], GENERATED, mode="markers", marker=cross, showlegend=True)
        )
    plain = {"showgrid": False, "zeroline": False, "constrain": "domain"}
    across = axis(image.x_title, range=[column - 0.5, column + cells.shape[1] - 0.5], **plain)
    down = axis(image.y_title, range=[row + len(cells) - 0.5, row - 0.5], scaleanchor="x", **plain)
    return figure(traces, HEIGHT + 20, width=430, xaxis=across, yaxis=down, plot_bgcolor=CLEAR)
