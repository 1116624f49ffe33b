"""Painting a class or value onto one tile, and seeing the output change under fixed noise."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import shapely
import streamlit as st
from pydantic import Field, FiniteFloat, NonNegativeInt

from spatialgan.dashboard import address, widgets
from spatialgan.dashboard.state import visit
from spatialgan.data.scene import Scene
from spatialgan.diagnostics.preview import edited, inside_outline, levels_of, tile_samples
from spatialgan.diagnostics.tile_sweep import measure_for
from spatialgan.models.sampler import Sampler
from spatialgan.plots.maps import canvas_figure, tile_maps
from spatialgan.plots.shading import Shading

# A covariate's index, the value painted, and the outline's corners as x_y_x_y.
Stroke = tuple[
    NonNegativeInt, FiniteFloat, Annotated[str, Field(pattern=r"^-?\d{1,5}_-?\d{1,5}(_-?\d{1,5}_-?\d{1,5})+$")]
]


def _packed(x: Sequence[float], y: Sequence[float]) -> str:
    """The few corners that keep the outline within half a cell, since an address has to stay short."""
    outline = shapely.linestrings(x, y).simplify(0.5)
    return "_".join(str(round(number)) for corner in outline.coords for number in corner)


def paint(
    sampler: Sampler, tile: Scene, place: str, covariate: int, seed: int, before: np.ndarray, shading: Shading
) -> None:
    """Strokes are kept in the address by `place`, so that a reload and a share link have them."""
    dataset, state = visit().dataset, st.session_state
    painting = address.read("strokes", {}, dict[str, list[Stroke]])
    strokes = [stroke for stroke in painting.get(place, []) if stroke[0] < len(dataset.names)]

    def keep(strokes: list[Stroke]) -> None:
        address.put(strokes={key: kept for key, kept in (painting | {place: strokes}).items() if kept} or None)

    with st.container(horizontal=True, vertical_alignment="bottom"):
        levels = levels_of(dataset, covariate, with_forbidden=True)
        brushes = dict(zip(levels.labels, levels.values.tolist(), strict=True))
        brush = brushes[widgets.pick("Paint with", list(brushes), "brush", width=240)]
        buttons = st.container(horizontal=True, width="content")

    # A new key after each stroke gives a canvas with no selection on it.
    selection = state.get(f"chart-canvas-{state.setdefault('canvases', 0)}", {}).get("selection", {})
    for outline in (*selection.get("lasso", ()), *selection.get("box", ())):
        state["canvases"] += 1
        strokes.append((covariate, brush, _packed(outline["x"], outline["y"])))
        keep(strokes)
    buttons.button("Undo", icon=":material/undo:", disabled=not strokes, on_click=keep, args=(strokes[:-1],))
    buttons.button("Start again", disabled=not strokes, on_click=keep, args=([],))

    painted, where = tile, np.zeros_like(tile.inside[0])
    for painted_covariate, value, corners in strokes:
        x, y = np.array(corners.split("_"), int).reshape(-1, 2).T.tolist()
        cells = inside_outline(x, y, where.shape) & tile.inside[0]
        painted, where = edited(dataset, painted, painted_covariate, value, cells), where | cells
    after, caption = before, "Nothing is painted yet."
    if where.any():
        after = tile_samples(sampler, dataset, painted, seed)[0]
        measure = measure_for(shading.target, shading.band, both := np.stack([before, after]), where)
        first, second = measure.words(*measure.of(both, where))
        caption = f"The painted area's mean went from {first} to {second} ({measure.unit}).".replace(" ()", "")
    left, right = st.columns([2, 3])
    with left:
        widgets.chart(
            canvas_figure(dataset, covariate, painted),
            f"canvas-{state['canvases']}",
            "Draw around an area to paint it.",
            on_select="rerun",
            selection_mode=("lasso", "box"),
        )
    with right:
        widgets.chart(
            tile_maps(dataset, None, painted, {"before": before, "after painting": after}, shading), "painted", caption
        )
