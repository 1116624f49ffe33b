"""The evidence behind the check of a data set, and what filtering costs."""

from collections.abc import Sequence

import plotly.graph_objects as go

from spatialgan.diagnostics.data.covariates import CovariateReadiness
from spatialgan.plots.style import (
    BLUE,
    OBSERVED,
    ORANGE,
    Trace,
    axis,
    band,
    by_level,
    faded,
    figure,
    level_axis,
    line,
)
from spatialgan.workflows.filtering import Filtering


def _bars(name: str, values: Sequence[float], colour: str) -> Trace:
    return {"type": "bar", "name": name, "x": list(range(len(values))), "y": list(values), "marker": {"color": colour}}


def signal_figure(signal: CovariateReadiness, article_limit: float) -> go.Figure:
    places = range(len(signal.by_size))
    traces = band("chance", places, [0.0] * len(places), [each.null_high_nats for each in signal.by_size], OBSERVED)
    traces[1] |= {"name": "chance reaches this", "showlegend": True}
    traces.append(line("measured", places, [each.raw_nats for each in signal.by_size], BLUE))
    traces.append(
        line(f"the {article_limit:g} rule", places, [article_limit] * len(places), ORANGE, "dot", mode="lines")
    )
    sizes = level_axis([each.size for each in signal.by_size], "cell size")
    return figure(traces, 340, xaxis=sizes, yaxis=axis("mutual information (nats)", rangemode="tozero"))


def balance_figure(signal: CovariateReadiness, mean_title: str) -> go.Figure:
    traces = [
        _bars("share of the area", signal.shares, faded(OBSERVED, 0.45)),
        line(
            "mean target",
            range(len(signal.labels)),
            signal.means,
            BLUE,
            yaxis="y2",
            mode="markers",
            marker={"size": 10, "color": BLUE},
        ),
    ]
    means = axis(mean_title, overlaying="y", side="right", showgrid=False, tickmode="auto")
    shares = axis("share of the area", tickformat=".0%")
    return by_level(traces, level_axis(signal.labels, signal.name), shares, 340, yaxis2=means)


def filtering_figure(filtering: Filtering) -> go.Figure:
    places = range(len(filtering.by_size))
    traces = [
        _bars("samples accepted", [each.acceptance for each in filtering.by_size], BLUE),
        line("amount left on allowed cells", places, [each.distortion for each in filtering.by_size], ORANGE),
    ]
    sizes = level_axis([each.size for each in filtering.by_size], "side of the sample")
    return figure(traces, 280, xaxis=sizes, yaxis=axis("share", tickformat=".0%", rangemode="tozero"))
