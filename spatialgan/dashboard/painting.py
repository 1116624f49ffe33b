"""Painting a class or value onto one tile, and seeing the output change under fixed noise."""

from collections.abc import Callable

import numpy as np
import streamlit as st

from spatialgan.dashboard import widgets
from spatialgan.dashboard.state import visit
from spatialgan.data.scene import Scene
from spatialgan.diagnostics.preview import brushes_for, inside_outline
from spatialgan.diagnostics.sweep import edited
from spatialgan.plots.maps import canvas_figure, tile_maps


def paint(
    tile: Scene, place: str, band: int, before: np.ndarray, output_of: Callable[[Scene], np.ndarray], top: float
) -> None:
    """Strokes are kept by `place`, as plain outlines, so that a share link can carry them."""
    dataset, state = visit().dataset, st.session_state
    strokes = state.setdefault("strokes", {}).setdefault(f"{dataset.fingerprint} {place}", [])
    with st.container(horizontal=True, vertical_alignment="bottom"):
        brush = st.selectbox(
            "Paint with", brushes_for(dataset, band), format_func=dataset.covariates[band].label, width=240
        )
        clearing = st.container(width="content")

    # A new key after each stroke gives a canvas with no selection on it.
    selection = state.get(f"chart-canvas-{state.setdefault('canvases', 0)}", {}).get("selection", {})
    for outline in (*selection.get("lasso", ()), *selection.get("box", ())):
        strokes.append((band, brush, list(outline["x"]), list(outline["y"])))
        state["canvases"] += 1
    clearing.button("Start again", icon=":material/undo:", disabled=not strokes, on_click=strokes.clear)

    painted, where = tile, np.zeros_like(tile.inside[0])
    for painted_band, value, x, y in strokes:
        cells = inside_outline(x, y, len(where))
        painted, where = edited(painted, painted_band, value, cells), where | cells
    after = output_of(painted)
    caption = (
        f"The painted area held {np.nansum(before[where]):,.0f} and now holds {np.nansum(after[where]):,.0f}."
        if strokes
        else "Nothing is painted yet."
    )
    left, right = st.columns([2, 3])
    with left:
        widgets.chart(
            canvas_figure(dataset, band, painted.covariates[0, band]),
            f"canvas-{state['canvases']}",
            "Draw around an area to paint it.",
            on_select="rerun",
            selection_mode=("lasso", "box"),
        )
    with right:
        widgets.chart(
            tile_maps(dataset, band, None, {"before": before, "after painting": after}, top), "painted", caption
        )
