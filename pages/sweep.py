"""How does the output move?"""

import streamlit as st

from spatialgan.dashboard import address, results, selection, widgets
from spatialgan.dashboard.painting import paint
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.diagnostics.preview import busy_tiles
from spatialgan.plots.curves import response_figure, sweep_figure
from spatialgan.plots.maps import tile_maps
from spatialgan.plots.shading import Shading
from spatialgan.report.model import use_of

MODES = ["Sweep a level", "Paint on the map"]

here = visit()
path = selection.chosen_model()
conditioning, dataset = here.working_conditioning(), here.dataset
sampler = results.sampler_of(path, dataset)


@st.fragment
def explore() -> None:
    title = st.empty()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        covariate = widgets.pick_covariate(conditioning)
        band, scene = widgets.pick_band(dataset), widgets.pick_scene(dataset)
        tiles = busy_tiles(dataset, sampler.card.shape, scene)
        places = [f"tile {number + 1}" for number in range(len(tiles))]
        hint = "Real tiles, from the busiest down."
        place = places.index(widgets.pick("Place", places, "tile", help=hint, width=120)) if len(places) > 1 else 0
        hint = "The noise stays fixed until you change this."
        seed = widgets.whole_number("Noise seed", "noise", 0, 9999, width=130, help=hint)
    sweep, tile = results.sweep_of(path, dataset, scene, place, covariate, band, seed), tiles[place]
    shading = Shading.of(
        sweep.measure.target, band, sweep.original, sweep.outputs, *[tile.target] * bool(dataset.target)
    )
    with title:
        widgets.headline(sweep.headline)

    sweeping, painting = st.tabs(MODES, **address.kept("mode", MODES[0], fits=MODES.__contains__))
    if painting.open:
        with painting:
            paint(sampler, tile, f"{scene}_{place}", covariate, seed, sweep.original, shading)
        return
    with sweeping:
        labels = [sweep.labels[level] for level in sweep.order]
        tied = address.kept("level", sweep.labels[sweep.most_telling], fits=labels.__contains__)
        if len(labels) > 1:
            where = "in the scene" if sweep.covariate.scalar else "in the middle of the tile"
            st.select_slider(plain(f"Set {sweep.covariate.name} {where} to"), labels, format_func=plain, **tied)
        level = sweep.labels.index(st.session_state["level"])
        outputs = {"output as it is": sweep.original, "output after the edit": sweep.outputs[level]}
        maps = tile_maps(dataset, covariate, sweep.tiles[level], outputs, shading)
        widgets.chart(maps, "tile", "The same noise in both, before any mask.")
        left, right = widgets.side_by_side(labels)
        with left:
            widgets.chart(sweep_figure(sweep, level), "sweep", "This tile under fixed noise, at every level.")
        with right:
            drawn = response_figure(dataset, use_of(conditioning, dataset, covariate, band))
            widgets.chart(drawn, "response", "All real tiles, with 95% intervals.")


with widgets.messages():
    explore()
