"""The evidence behind the other checks, and behind the check of a data set."""

from collections.abc import Sequence

import plotly.graph_objects as go

from spatialgan.diagnostics.checks import Check
from spatialgan.diagnostics.data.readiness import CovariateReadiness
from spatialgan.diagnostics.filtering import Filtering
from spatialgan.plots.style import (
    BLUE,
    GENERATED,
    GREEN,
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


def _bars(name: str, values: Sequence[float], colour: str) -> Trace:
    return {"type": "bar", "name": name, "x": list(range(len(values))), "y": list(values), "marker": {"color": colour}}


def check_figure(check: Check) -> go.Figure:
    places = range(len(check.labels))
    heights = [high - low for low, high in zip(check.low, check.high, strict=True)]
    traces = [
        _bars("would pass", heights, faded(GREEN, 0.22)) | {"base": list(check.low), "width": 0.6, "hoverinfo": "skip"}
    ]
    mode = "lines+markers" if check.x_title else "markers"
    if check.observed:
        dash = {"symbol": "line-ew-open", "size": 22, "color": OBSERVED, "line": {"width": 2.5}}
        traces.append(line(check.reference_name, places, check.observed, OBSERVED, "dash", mode=mode, marker=dash))
    traces.append(
        line(
            "generated",
            places,
            check.generated,
            GENERATED,
            mode=mode,
            marker={"size": 10, "color": GENERATED},
            cliponaxis=False,
        )
    )
    return by_level(traces, level_axis(check.labels, check.x_title), axis(check.y_title, rangemode="tozero"), 300)


def signal_figure(found: CovariateReadiness, article_limit: float) -> go.Figure:
    places = range(len(found.by_size))
    traces = band("chance", places, [0.0] * len(places), [each.null_high_nats for each in found.by_size], OBSERVED)
    traces[1] |= {"name": "chance reaches this", "showlegend": True}
    traces.append(line("measured", places, [each.raw_nats for each in found.by_size], BLUE))
    traces.append(
        line(f"the {article_limit:g} rule", places, [article_limit] * len(places), ORANGE, "dot", mode="lines")
    )
    sizes = level_axis([each.size for each in found.by_size], "cell size")
    return figure(traces, 340, xaxis=sizes, yaxis=axis("mutual information (nats)", rangemode="tozero"))


def balance_figure(found: CovariateReadiness) -> go.Figure:
    traces = [
        _bars("share of the area", found.shares, faded(OBSERVED, 0.45)),
        line(
            "mean target",
            range(len(found.labels)),
            found.means,
            BLUE,
            yaxis="y2",
            mode="markers",
            marker={"size": 10, "color": BLUE},
        ),
    ]
    means = axis("mean per cell", overlaying="y", side="right", rangemode="tozero", showgrid=False, tickmode="auto")
    shares = axis("share of the area", tickformat=".0%")
    return by_level(traces, level_axis(found.labels, found.name), shares, 340, yaxis2=means)


def filtering_figure(filtering: Filtering) -> go.Figure:
    places = range(len(filtering.by_size))
    traces = [
        _bars("samples accepted", [each.acceptance for each in filtering.by_size], BLUE),
        line("amount left on allowed cells", places, [each.distortion for each in filtering.by_size], ORANGE),
    ]
    sizes = level_axis([each.size for each in filtering.by_size], "side of the sample")
    return figure(traces, 280, xaxis=sizes, yaxis=axis("share", tickformat=".0%", rangemode="tozero"))
