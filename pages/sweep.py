"""How does the output move?"""

import numpy as np
import streamlit as st

from spatialgan.dashboard import results, widgets
from spatialgan.dashboard.state import visit
from spatialgan.diagnostics.preview import inside_outline, playground, tile_sample
from spatialgan.diagnostics.sweep import edited, measure_sweep, middle_square
from spatialgan.figures.curves import response_figure, sweep_figure
from spatialgan.figures.maps import canvas_figure, tile_maps, top_of

here = visit()
diagnosis, dataset = here.working_diagnosis(), here.dataset
generator = results.generator_of(here.model_path())
ground, busiest = playground(generator, dataset)
names = [f"tile {number + 1}" for number in range(len(busiest))]


@st.fragment
def explore() -> None:
    assert diagnosis.conditioning
    title = st.empty()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        band = widgets.pick_covariate(diagnosis)
        window = ground.windows[
            busiest[
                names.index(widgets.pick("Place", names, "tile", help="Real tiles, from the busiest down.", width=130))
            ]
        ]
        seed = st.number_input(
            "Noise seed",
            0,
            9999,
            key="noise",
            bind="query-params",
            width=130,
            help="The noise stays fixed until you change this.",
        )
    finding, levels = diagnosis.conditioning.covariates[band], ground.reference.levels[band]
    tile = dataset.study.scene.tiles([window])
    original = tile_sample(generator, dataset, tile, seed)
    top = top_of(original, tile.total[0])
    sweep = measure_sweep(generator, ground, band, seed, tile)
    with title:
        widgets.headline(
            f"Changing {finding.name} moves this tile from {min(sweep.generated):.2g} "
            f"to {max(sweep.generated):.2g} per cell."
        )

    sweeping, painting = st.tabs(["Sweep a level", "Paint on the map"], key="sweep mode", on_change="rerun")
    if sweeping.open:
        with sweeping:
            labels = list(levels.labels)
            if st.session_state.get("level") not in labels:
                st.session_state["level"] = labels[-1]
            label = (
                st.select_slider("Set the middle of the tile to", labels, key="level", format_func=widgets.plain)
                if len(labels) > 1
                else labels[0]
            )
            changed = edited(tile, band, levels.values[labels.index(label)], middle_square(generator.card.tile))
            outputs = {
                "output as it is": original,
                "output after the edit": tile_sample(generator, dataset, changed, seed),
            }
            widgets.chart(
                tile_maps(dataset, band, changed.covariates[0, band], outputs, top),
                "tile",
                "The same noise in both, before any mask.",
            )
            left, right = st.columns(2)
            with left:
                drawn = sweep_figure(sweep, finding.name, finding.categorical, labels.index(label))
                widgets.chart(drawn, "sweep", "This tile under fixed noise, at every level.")
            with right:
                widgets.chart(
                    response_figure(finding), "response", f"All real tiles, with 95% intervals. {finding.evidence}"
                )
        return

    with painting:
        covariate, known = dataset.covariates[band], dataset.study.scene.covariates[band][dataset.study.scene.inside]
        brushes = np.unique(known).tolist() if covariate.categorical else levels.values.tolist()
        strokes = st.session_state.setdefault(f"strokes {dataset.fingerprint} {window}", [])
        with st.container(horizontal=True, vertical_alignment="bottom"):
            brush = st.selectbox("Paint with", brushes, format_func=covariate.label, width=240)
            if st.button("Start again", icon=":material/undo:", disabled=not strokes):
                strokes.clear()
        key = f"canvas-{len(strokes)}-{st.session_state.setdefault('canvases', 0)}"
        selection = st.session_state.get(f"chart-{key}", {}).get("selection", {})
        for outline in (*selection.get("lasso", ()), *selection.get("box", ())):
            strokes.append((band, brush, inside_outline(outline["x"], outline["y"], generator.card.tile)))
            st.session_state["canvases"] += 1
        painted = tile
        for stroke in strokes:
            painted = edited(painted, *stroke)
        after = tile_sample(generator, dataset, painted, seed)
        left, right = st.columns([2, 3])
        with left:
            key = f"canvas-{len(strokes)}-{st.session_state['canvases']}"
            canvas = canvas_figure(dataset, band, painted.covariates[0, band])
            widgets.chart(
                canvas, key, "Draw around an area to paint it.", on_select="rerun", selection_mode=("lasso", "box")
            )
        with right:
            where = np.any([stroke[2] for stroke in strokes] or [tile.inside[0]], 0)
            caption = (
                f"The {'painted area' if strokes else 'tile'} held {np.nansum(original[where]):,.0f} "
                f"and now holds {np.nansum(after[where]):,.0f}."
            )
            widgets.chart(
                tile_maps(dataset, band, None, {"before": original, "after painting": after}, top), "painted", caption
            )


explore()
