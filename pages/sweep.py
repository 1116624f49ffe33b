"""How does the output move?"""

from functools import partial

import numpy as np
import streamlit as st

from spatialgan.dashboard import address, results, selection, widgets
from spatialgan.dashboard.painting import paint
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.diagnostics.preview import busy_tiles, tile_sample
from spatialgan.diagnostics.sweep import edited, middle_square
from spatialgan.plots.curves import level_order, response_figure, sweep_figure
from spatialgan.plots.maps import tile_maps
from spatialgan.plots.panels import top_of

MODES = ["Sweep a level", "Paint on the map"]

here = visit()
path = selection.chosen_model()
found, dataset = here.working_conditioning(), here.dataset
generator = results.generator_of(path)
places = {f"tile {number}": window for number, window in enumerate(busy_tiles(generator, dataset), 1)}


@st.fragment
def explore() -> None:
    title = st.empty()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        band = widgets.pick_covariate(found)
        window = places[
            widgets.pick("Place", list(places), "tile", help="Real tiles, from the busiest down.", width=130)
        ]
        hint = "The noise stays fixed until you change this."
        seed = widgets.whole_number("Noise seed", "noise", 0, 9999, width=130, help=hint)
    finding, sweep = found.covariates[band], results.sweep_of(path, dataset, band, window, seed)
    tile, output_of = dataset.study.mosaic.tiles([window]), partial(tile_sample, generator, dataset, seed=seed)
    original = output_of(tile)
    top = top_of(original, tile.total[0])
    with title:
        widgets.headline(sweep.finding(finding.name))

    sweeping, painting = st.tabs(MODES, **address.kept("mode", MODES[0], fits=MODES.__contains__))
    if painting.open:
        with painting:
            paint(tile, "_".join(map(str, window)), band, original, output_of, top)
        return
    with sweeping:
        labels = [sweep.labels[level] for level in level_order(sweep.expected or sweep.generated, finding.categorical)]
        middle = middle_square(generator.card.tile)
        furthest = sweep.furthest_from(np.nan_to_num(original)[middle].mean())
        tied = address.kept("level", furthest, fits=labels.__contains__)
        if len(labels) > 1:
            st.select_slider("Set the middle of the tile to", labels, format_func=plain, **tied)
        level = sweep.labels.index(st.session_state["level"])
        changed = edited(tile, band, sweep.values[level], middle)
        outputs = {"output as it is": original, "output after the edit": output_of(changed)}
        maps = tile_maps(dataset, band, changed.covariates[0, band], outputs, top)
        widgets.chart(maps, "tile", "The same noise in both, before any mask.")
        left, right = widgets.side_by_side(labels)
        with left:
            drawn = sweep_figure(sweep, finding.name, finding.categorical, level)
            widgets.chart(drawn, "sweep", "This tile under fixed noise, at every level.")
        with right:
            widgets.chart(response_figure(finding), "response", "All real tiles, with 95% intervals.")
        st.write(plain(f"{finding.name}: {finding.evidence}"))


explore()
