"""Painting a class or value onto one tile, and seeing the output change under fixed noise."""

from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np
import shapely
import streamlit as st
from pydantic import Field, FiniteFloat, NonNegativeInt

from spatialgan.dashboard import address, widgets
from spatialgan.dashboard.state import visit
from spatialgan.data.scene import Scene
from spatialgan.diagnostics.preview import brushes_for, inside_outline
from spatialgan.diagnostics.sweep import edited
from spatialgan.plots.maps import canvas_figure, tile_maps

# A covariate's index, the value painted, and the outline's corners as x_y_x_y.
Stroke = tuple[
    NonNegativeInt, FiniteFloat, Annotated[str, Field(pattern=r"^-?\d{1,5}_-?\d{1,5}(_-?\d{1,5}_-?\d{1,5})+$")]
]


def _packed(x: Sequence[float], y: Sequence[float]) -> str:
    """The few corners that keep the outline within half a cell, since an address has to stay short."""
    outline = shapely.linestrings(x, y).simplify(0.5)
    return "_".join(str(round(number)) for corner in outline.coords for number in corner)


def paint(
    tile: Scene, place: str, band: int, before: np.ndarray, output_of: Callable[[Scene], np.ndarray], top: float
) -> None:
    """Strokes are kept in the address by `place`, so that a reload and a share link have them."""
    dataset, state = visit().dataset, st.session_state
    painting = address.read("strokes", {}, dict[str, list[Stroke]])
    strokes = [stroke for stroke in painting.get(place, []) if stroke[0] < len(dataset.names)]

    def keep(strokes: list[Stroke]) -> None:
        address.put(strokes={key: kept for key, kept in (painting | {place: strokes}).items() if kept} or None)

    with st.container(horizontal=True, vertical_alignment="bottom"):
        brushes = {dataset.covariates[band].label(value): value for value in brushes_for(dataset, band)}
        brush = brushes[widgets.pick("Paint with", list(brushes), "brush", width=240)]
        buttons = st.container(horizontal=True, width="content")

    # A new key after each stroke gives a canvas with no selection on it.
    selection = state.get(f"chart-canvas-{state.setdefault('canvases', 0)}", {}).get("selection", {})
    for outline in (*selection.get("lasso", ()), *selection.get("box", ())):
        state["canvases"] += 1
        strokes.append((band, brush, _packed(outline["x"], outline["y"])))
        keep(strokes)
    buttons.button("Undo", icon=":material/undo:", disabled=not strokes, on_click=keep, args=(strokes[:-1],))
    buttons.button("Start again", disabled=not strokes, on_click=keep, args=([],))

    painted, where = tile, np.zeros_like(tile.inside[0])
    for painted_band, value, corners in strokes:
        x, y = np.array(corners.split("_"), int).reshape(-1, 2).T.tolist()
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
