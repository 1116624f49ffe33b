"""How does the output move?"""

from functools import partial

import numpy as np
import streamlit as st

from spatialgan.dashboard import results, widgets
from spatialgan.dashboard.painting import paint
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.diagnostics.preview import busy_tiles, tile_sample
from spatialgan.diagnostics.sweep import edited, middle_square
from spatialgan.plots.curves import level_order, response_figure, sweep_figure
from spatialgan.plots.maps import tile_maps
from spatialgan.plots.panels import top_of

here = visit()
found, dataset, path = here.working_conditioning(), here.dataset, here.model_path()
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
        seed = st.number_input("Noise seed", 0, 9999, key="noise", bind="query-params", width=130, help=hint)
    finding, sweep = found.covariates[band], results.sweep_of(path, dataset, band, window, seed)
    tile, output_of = dataset.study.mosaic.tiles([window]), partial(tile_sample, generator, dataset, seed=seed)
    original = output_of(tile)
    top = top_of(original, tile.total[0])
    with title:
        widgets.headline(sweep.finding(finding.name))

    sweeping, painting = st.tabs(["Sweep a level", "Paint on the map"], key="sweep mode", on_change="rerun")
    if painting.open:
        with painting:
            paint(tile, str(window), band, original, output_of, top)
        return
    with sweeping:
        labels = [sweep.labels[level] for level in level_order(sweep.expected or sweep.generated, finding.categorical)]
        middle = middle_square(generator.card.tile)
        if st.session_state.get("level") not in labels:
            st.session_state["level"] = sweep.furthest_from(np.nan_to_num(original)[middle].mean())
        if len(labels) > 1:
            st.select_slider("Set the middle of the tile to", labels, key="level", format_func=plain)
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
