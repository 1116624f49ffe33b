"""Choosing what to generate, writing it, and offering the files, now and later."""

from datetime import datetime
from pathlib import Path
from typing import Any

import streamlit as st

from spatialgan import limits
from spatialgan.dashboard import address, results, widgets
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain, progress_bar
from spatialgan.dashboard.workspace import Entry
from spatialgan.dashboard.zone_form import zones_and_column
from spatialgan.data.dataset import Dataset
from spatialgan.data.targets import Target
from spatialgan.errors import OutputError
from spatialgan.generation.region import generate
from spatialgan.report.document import write_report
from spatialgan.workflows.quota import in_words

FORMATS = {"GeoTIFF": "samples.tif", "netCDF": "samples.nc"}
POINTS = {"none": None, "CSV": "points.csv", "GeoPackage": "points.gpkg"}
LAYERS = ("one per sample", "mean and quantiles")
QUANTILES = (0.05, 0.5, 0.95)
MOST_LISTED = 10


def output_form(path: Path, dataset: Dataset, target: Target, seed: int) -> None:
    here = visit()
    widgets.section("Write files")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        first = "netCDF" if len(dataset.scenes) > 1 else "GeoTIFF"
        name = FORMATS[widgets.pick("Format", list(FORMATS), "format", first, width=130)]
        hint = "The quantiles are 5%, 50% and 95%."
        summary = target.kind != "categorical" and (
            widgets.pick("Layers", LAYERS, "layers", width=190, help=hint) != LAYERS[0]
        )
        samples = widgets.whole_number(
            "Samples", "samples", 1 + summary, limits.SAMPLES, 32 if summary else 1, width=130
        )
        counts = target.kind == "count"
        points = POINTS[widgets.pick("Points", list(POINTS), "points", width=130)] if counts and not summary else None
        hint = "Also write a report that reads the file back and tests it for disclosure."
        audited = not summary and st.checkbox("Audit", help=hint, **address.kept("audit", False, bool))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        zones, column = zones_and_column(counts) if counts or audited else (None, None)
        total = _known_total() if counts and not column else None
    if not st.button("Generate", type="primary"):
        return
    if zones and not (column or audited):
        raise OutputError("Choose the zones' column of totals, or tick Audit; otherwise the zones would do nothing.")
    with here.workspace.adding("outputs", here.data_label, here.data) as entry, progress_bar() as progress:
        made = generate(
            results.sampler_of(path, dataset),
            dataset,
            entry.path / name,
            samples=samples,
            seed=seed,
            points=entry.path / points if points else None,
            quantiles=QUANTILES if summary else None,
            total=total,
            zones=zones,
            zone_totals=column,
            audit=audited,
            factory=results.factory(),
            progress=here.workspace.quota.guarding(progress),
        )
        if made.audit:
            write_report(made.audit, dataset, entry.path / "audit.html")
        here.workspace.quota.require_room()
        what = f"{'Mean and quantiles of ' * summary}{samples} sample{'s' * (samples > 1)}, seed {seed}."
        what += f" Each meets the zones' totals of {column}." * bool(column)
        what += f" {made.audit.finding}" if made.audit else ""
        entry.update(details={"model": here.model, "words": f"{what} {made.summary}", "notes": made.notes})


def _known_total() -> float | None:
    total: float | None = st.number_input(
        "Known total",
        1.0,
        value=None,
        format="%g",
        placeholder="none",
        width=130,
        help="Scale each sample to add up to this.",
        **address.kept("total", None, float, lambda total: total is None or 1 <= total < 1e15),
    )
    return total


def earlier_outputs() -> None:
    """This data set's, newest first, each with the model that made it."""
    here = visit()
    outputs = [
        entry
        for entry in here.workspace.entries()
        if entry.part == "outputs" and entry.record.dataset in (here.data, None)
    ]
    for entry in outputs[:MOST_LISTED]:
        model = entry.record.details.get("model")
        maker = f" by {here.catalogue.label(model)}" if model else ""
        when = datetime.fromtimestamp(entry.made).strftime("%d %b, %H:%M")
        with st.container(horizontal=True, vertical_alignment="center", border=True):
            words = plain(f"{entry.record.details.get('words', '')} {when}, {in_words(entry.size())}.")
            st.markdown(f"**{plain(entry.name + maker)}**  \n{words}", width="stretch")
            downloads(entry)
            if notes := entry.record.details.get("notes"):
                with st.popover("Notes", type="tertiary"):
                    widgets.bullets(notes)
    if len(outputs) > MOST_LISTED:
        widgets.link("workspace", f"{len(outputs) - MOST_LISTED} more in the workspace")


def downloads(entry: Entry, **options: Any) -> None:
    for file in sorted(entry.path.glob("[!.]*"), reverse=True):
        widgets.download(file.name, file.read_bytes, file.name, key=f"download {file}", **options)
