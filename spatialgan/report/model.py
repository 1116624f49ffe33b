"""The sections about one model, below its findings. A page puts its pickers between them."""

from collections.abc import Iterator, Mapping, Sequence

from spatialgan.data.dataset import Dataset
from spatialgan.diagnostics.conditioning.rules import CovariateUse
from spatialgan.diagnostics.conditioning.shape import Conditioning
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.preview import part_note
from spatialgan.diagnostics.verdicts import labelled
from spatialgan.plots import tables
from spatialgan.plots.collapse import Step, collapse_figure
from spatialgan.plots.curves import response_figure
from spatialgan.plots.findings import chart_figure
from spatialgan.plots.maps import model_maps
from spatialgan.report.blocks import Beside, Block, Bullets, Figure, Fold, Heading, Paragraph
from spatialgan.report.findings import other_findings
from spatialgan.report.subject import Subject
from spatialgan.report.templates import shapes_table, table

ARTICLE = (
    "As defined in 'Conditioning a Spatial GAN on a Covariate Raster'. "
    "They can fail a good model and pass a bad one, so the verdict does not rest on them."
)


def after_root_cause(subject: Subject, earlier: Diagnosis | None) -> list[Block]:
    """The other findings, and what a remedy changed. That comes before mere notes, but after faults."""
    others, change = list(other_findings(subject)), list(_before_and_after(earlier, subject)) if earlier else []
    return [*others, *change] if subject.diagnosis.faults else [*change, *others]


def _before_and_after(earlier: Diagnosis, subject: Subject) -> Iterator[Block]:
    """For a model that came from a remedy."""
    later = subject.diagnosis
    if not (earlier.conditioning and later.conditioning):
        return
    before = earlier.conditioning.leading
    after = next((use for use in later.conditioning.uses if (use.name, use.band) == (before.name, before.band)), None)
    rows = [
        {"": name, "verdict": labelled(each.verdict), "faults": tables.fault_kinds(each)}
        | {"skill": tables.number(each.scores.skill)}
        for name, each in (("before", earlier), ("after", later))
    ]
    yield Heading("Before and after the remedy")
    yield Beside([[table(rows)], [Figure(response_figure(subject.dataset, before, after), "before-and-after")]], (5, 6))


def shapes(diagnosis: Diagnosis | None) -> Iterator[Block]:
    yield Heading("The four shapes of failure")
    yield shapes_table(diagnosis)


def use_of(conditioning: Conditioning, dataset: Dataset, covariate: int, band: int | None) -> CovariateUse:
    """For no band in particular, the one that best shows the shape."""
    named = (use for use in conditioning.covariates if use.name == dataset.names[covariate])
    telling = next(named, conditioning.leading)
    names = () if band is None else (dataset.bands[band], f"{dataset.bands[band]}, detail")
    uses = [use for use in conditioning.uses if use.name == telling.name and use.band in names]
    return telling if telling in uses or not uses else uses[0]


def response(subject: Subject, use: CovariateUse, key: str = "response") -> Figure:
    caption = f"Means over real tiles, with 95% intervals. {use.evidence}"
    return Figure(response_figure(subject.dataset, use), key, caption)


def maps(subject: Subject, covariate: int, band: int | None = None, scene: int | None = None) -> Iterator[Block]:
    if preview := subject.preview(scene):
        drawn = model_maps(subject.dataset, covariate, {"generated": preview}, subject.observed, band)
        caption = "One sample, before any mask." + " The observed map is left out." * (not subject.observed)
        yield Figure(drawn, "maps", caption + part_note(subject.dataset))
    elif subject.would_leak:
        yield Paragraph("Maps are left out, because the samples copy the observed data.")
    else:
        yield Paragraph("There are no maps, since only the diagnosis was kept and not the model.")


def noise(diagnoses: Mapping[str, Diagnosis], paths: Mapping[str, Sequence[Step]] | None = None) -> Figure:
    caption = "A model that matches the data sits on the star. Points beyond the frame are drawn on its edge."
    return Figure(collapse_figure(diagnoses, paths), "collapse", caption)


def scores(diagnosis: Diagnosis) -> Iterator[Block]:
    measured = diagnosis.scores
    if not measured.spectrum:
        return
    yield Heading("Scores", "They decide no verdict, but rank models that have the same faults.")
    yield table(tables.score_rows(diagnosis))
    figures = [
        Figure(chart_figure(measured.spectrum), "spectrum", "Spectrum. Too little at short waves looks blurred.")
    ]
    if measured.rank_histogram:
        caption = "Rank histogram. A U means too little spread, a hump too much, and a slope a bias."
        figures.insert(0, Figure(chart_figure(measured.rank_histogram, bars=True), "rank-histogram", caption))
    yield Beside([[figure] for figure in figures], [1] * len(figures))


def details(diagnosis: Diagnosis) -> Iterator[Block]:
    conditioning = diagnosis.conditioning
    if conditioning is None:
        return
    yield Heading("What else was checked")
    yield table(tables.check_rows(diagnosis.checks))
    by_covariate = [tables.covariate_rows(conditioning), tables.rare_class_rows(conditioning)]
    yield Fold("By covariate", "covariates", lambda: map(table, by_covariate))
    if rows := tables.article_rows(diagnosis):
        yield Fold("The published method's three tests", "article", lambda: [Paragraph(ARTICLE), table(rows)])
    yield Fold("How this was measured", "assumptions", lambda: [Bullets(diagnosis.assumptions)])
