"""Choosing what to generate, writing it, and offering the files."""

from pathlib import Path

import streamlit as st

from spatialgan import limits
from spatialgan.dashboard import results, widgets
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import progress_bar
from spatialgan.data.dataset import Dataset
from spatialgan.generation.region import generate

POINTS = {"none": None, "CSV": "points.csv", "GeoPackage": "points.gpkg"}
QUANTILES = (0.05, 0.5, 0.95)


def output_form(path: Path, dataset: Dataset, seed: int) -> None:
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
        key = (
            f"generated {(path, results.model_stamp(path), dataset.fingerprint, seed, summary, samples, points, total)}"
        )
        pressed = st.button("Generate", type="primary")
    if pressed:
        folder = visit().workspace.new_folder("outputs", dataset.name)
        with progress_bar() as progress:
            st.session_state[key] = generate(
                results.generator_of(path),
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
