"""Samples for this or another region."""

from pathlib import Path

import streamlit as st

from spatialgan import limits
from spatialgan.dashboard import results, widgets
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain, progress_bar
from spatialgan.diagnostics.novelty import novelty_notes
from spatialgan.diagnostics.verdicts import VERDICTS
from spatialgan.figures.maps import generated_maps
from spatialgan.generation.region import generate

POINTS = {"none": None, "CSV": "points.csv", "GeoPackage": "points.gpkg"}
QUANTILES = (0.05, 0.5, 0.95)

here = visit()
path, title = here.model_path(), st.empty()
regions = list(here.catalogue.datasets)
with st.container(horizontal=True, vertical_alignment="bottom"):
    region = st.selectbox(
        "Region",
        regions,
        regions.index(st.session_state["data"]),
        width=280,
        help="Any data set with the model's covariates. It needs no target.",
    )
    seed = st.number_input("Seed", 0, 2**32 - 1, key="seed", persist_state="session", width=130)
dataset, generator = results.dataset_of(here.catalogue.datasets[region]), results.generator_of(path)
generator.require_fit(dataset)
notes = novelty_notes(generator.card, dataset)
with title:
    widgets.headline(f"{dataset.name} is {'partly unlike' if notes else 'within'} what this model was trained for.")
caution = st.empty()
if notes:
    st.warning("\n\n".join(map(plain, notes)), icon=":material/warning:")
widgets.maps(
    generated_maps(dataset, results.preview_of(path, dataset, seed)),
    "preview",
    "A preview. The files draw their own noise.",
    dataset,
)
if here.dataset.target and (found := here.conditioning()) and found.verdict not in ("healthy", "inconclusive"):
    caution.warning(
        f"{VERDICTS[found.verdict].finding} The Diagnosis page says what to change.", icon=":material/warning:"
    )
if here.read_only:
    st.stop()

widgets.section("Write files")
with st.container(horizontal=True, vertical_alignment="bottom"):
    summary = (
        st.selectbox(
            "Bands", ("one per sample", "mean and quantiles"), width=170, help="The quantiles are 5%, 50% and 95%."
        )
        != "one per sample"
    )
    samples = st.number_input("Samples", 2 if summary else 1, limits.SAMPLES, 32 if summary else 1, width=110)
    points = POINTS[st.selectbox("Points", list(POINTS), disabled=summary, width=110)] if not summary else None
    total = st.number_input(
        "Known total",
        1.0,
        value=None,
        format="%g",
        placeholder="none",
        width=120,
        help="Scale each sample to add up to this.",
    )
    key = f"generated {(path, results.model_stamp(path), region, seed, summary, samples, points, total)}"
    pressed = st.button("Generate", type="primary")
if pressed:
    folder = here.workspace.new_folder("outputs", dataset.name)
    with progress_bar() as progress:
        st.session_state[key] = generate(
            generator,
            dataset,
            folder / "samples.tif",
            samples=samples,
            seed=seed,
            points=folder / points if points else None,
            quantiles=QUANTILES if summary else None,
            total=total,
            factory=results.factory(),
            progress=progress,
        )
if made := st.session_state.get(key):
    st.success(f"A sample adds up to {sum(made.totals) / samples:,.0f} on average.")
    with st.container(horizontal=True):
        for label, file in (("GeoTIFF", made.path), ("Points", made.points)):
            if file:
                widgets.download(label, Path(file).read_bytes, Path(file).name)
