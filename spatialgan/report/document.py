"""A report: the sections that the pages show, in one offline HTML file."""

import json
import shlex
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import plotly.io
from plotly.offline import get_plotlyjs

from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.data.samples import open_samples
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.preview import preview_map, preview_saved
from spatialgan.diagnostics.verdicts import labelled
from spatialgan.generation.audit import Audit
from spatialgan.models.external import GUESSED
from spatialgan.models.sampler import Sampler
from spatialgan.plots import tables
from spatialgan.plots.collapse import mismatch_path
from spatialgan.plots.pictures import lightened
from spatialgan.plots.style import toolbar
from spatialgan.report import findings, model, several
from spatialgan.report.blocks import Block, Bullets, Figure, Heading, Paragraph
from spatialgan.report.closing import closing
from spatialgan.report.release import about_release
from spatialgan.report.subject import Subject
from spatialgan.report.templates import TEMPLATES, table
from spatialgan.storage import require_new, write_whole
from spatialgan.workflows.comparison import Comparison
from spatialgan.workflows.guessing import fitted_model
from spatialgan.workflows.history import model_name, model_names, short_names
from spatialgan.workflows.triage import Triage

Reportable = Diagnosis | Comparison | Triage | Audit
DETAILED_MODELS = 12


def _subject(
    diagnosis: Diagnosis, dataset: Dataset, observed: bool, sampler: Sampler | None, factory: str | None
) -> Subject:
    """Its file is opened again for the maps, if it has one."""
    path, has_file = Path(diagnosis.model), bool(diagnosis.model_hash and diagnosis.conditioning)
    if diagnosis.from_samples and has_file:
        samples = open_samples(path, dataset)
        return Subject(
            diagnosis, dataset, lambda at, seed: preview_saved(samples, dataset, seed, at), observed, samples.scenes
        )
    if sampler is None and not has_file:
        return Subject(diagnosis, dataset)

    @cache
    def loaded() -> Sampler:
        return sampler or fitted_model(path, dataset, diagnosis.card, factory)

    return Subject(diagnosis, dataset, cache(lambda at, seed: preview_map(loaded(), dataset, seed, at)), observed)


def _about_model(subject: Subject, earlier: Diagnosis | None) -> Iterator[Block]:
    diagnosis, conditioning = subject.diagnosis, subject.diagnosis.conditioning
    yield Paragraph(f"{labelled(diagnosis.verdict)} ({tables.tally(diagnosis)})", "Verdict:")
    yield from findings.root_cause(subject)
    if diagnosis.card and diagnosis.card.guessed:
        yield Paragraph(GUESSED)
    yield from model.after_root_cause(subject, earlier)
    if conditioning is None:
        return
    yield from model.shapes(diagnosis)
    yield Heading("Response and maps")
    yield from (model.response(subject, use) for use in conditioning.covariates)
    names, leading = subject.dataset.names, conditioning.leading.name
    yield from model.maps(subject, names.index(leading) if leading in names else 0)
    yield Heading("Noise against condition")
    yield Paragraph(conditioning.noise.evidence)
    yield model.noise({"this model": diagnosis})
    yield from model.scores(diagnosis)
    yield from model.details(diagnosis)


def _about_comparison(comparison: Comparison, dataset: Dataset, subjects: dict[str, Subject]) -> Iterator[Block]:
    yield Paragraph(comparison.finding)
    yield table(tables.group_rows(comparison.groups))
    for name in dataset.names:
        yield from several.curves(comparison, dataset, name)
    yield from several.side_by_side(subjects, 0)
    yield from model.shapes(None)
    yield Heading("Noise against condition")
    yield model.noise(comparison.named, {"rising mismatch weight": mismatch_path(comparison.mismatch_path)})
    yield from several.training(comparison)


def _about_triage(triage: Triage, subjects: dict[str, Subject]) -> Iterator[Block]:
    yield several.ranking(triage.diagnoses, {subject.diagnosis.model: name for name, subject in subjects.items()})
    yield from several.by_step(triage.diagnoses)
    unwell = [(name, subject) for name, subject in subjects.items() if not subject.diagnosis.ok]
    for name, subject in unwell[:DETAILED_MODELS]:
        yield Heading(f"{name}: {subject.diagnosis.verdict}")
        yield Paragraph(findings.headline(subject.diagnosis))
        yield from findings.root_cause(subject)
    if len(unwell) > DETAILED_MODELS:
        yield Paragraph(f"The other {len(unwell) - DETAILED_MODELS} are in the table only.", quiet=True)
    yield from model.shapes(None)
    yield Heading("Noise against condition")
    yield model.noise({name: subject.diagnosis for name, subject in subjects.items()})
    if triage.passed_over:
        yield Heading("Passed over")
        yield Bullets([each.reason for each in triage.passed_over])


def _as_json(block: Figure) -> dict[str, Any]:
    drawn: dict[str, Any] = json.loads(plotly.io.to_json(lightened(block.figure), validate=False))
    return drawn | {"config": toolbar(block.figure, block.key)}


def report_html(
    result: Reportable,
    dataset: Dataset,
    *,
    observed_maps: bool = False,
    generator: Sampler | None = None,
    factory: str | None = None,
    command: str | None = None,
    name: str | None = None,
    before: Diagnosis | None = None,
) -> str:
    def subject_of(diagnosis: Diagnosis) -> Subject:
        return _subject(diagnosis, dataset, observed_maps, generator, factory)

    if isinstance(result, Audit):
        return _page(
            f"Audit of {result.file} on {dataset.name}", result.finding, about_release(result, dataset, command)
        )
    if isinstance(result, Triage) and len(result.diagnoses) == 1:
        result = result.diagnoses[0]
    if isinstance(result, Diagnosis):
        diagnoses, headline = [result], findings.headline(result)
        title = f"Diagnosis of {name or model_name(result.model)}"
        blocks = _about_model(subject_of(result), before)
    elif isinstance(result, Comparison):
        diagnoses, headline, title = (
            [entry.diagnosis for entry in result.entries],
            result.headline,
            name or "Comparison",
        )
        firsts = {group: subject_of(entries[0].diagnosis) for group, entries in result.groups.items()}
        blocks = _about_comparison(result, dataset, firsts)
    else:
        diagnoses, headline, title = list(result.diagnoses), result.finding, f"Triage of {name or 'checkpoints'}"
        names = model_names(diagnoses)
        blocks = _about_triage(result, {names[each.model]: subject_of(each) for each in diagnoses})
    # Names alone, so that a report does not give away the folders of the machine that made it.
    files = [
        *["--ensemble"] * any(each.from_samples for each in diagnoses),
        *short_names([each.model for each in diagnoses]).values(),
    ]
    options = ["--data", Path(dataset.source).name or "DATASET", "--seed", str(diagnoses[0].seed if diagnoses else 0)]
    command = command or shlex.join(["spatialgan", "diagnose", *files, *options])
    return _page(f"{title} on {dataset.name}", headline, [*blocks, *closing(diagnoses, dataset, command)])


def _page(title: str, headline: str, blocks: Iterable[Block]) -> str:
    return TEMPLATES.get_template("report.html").render(
        title=title,
        headline=headline,
        blocks=list(blocks),
        as_json=_as_json,
        plotly=get_plotlyjs(),
        theme={"layout": plotly.io.templates["plotly_white"].layout.to_plotly_json()},
    )


def write_report(
    result: Reportable, dataset: DatasetLike, path: str | Path, *, overwrite: bool = False, **options: Any
) -> Path:
    """Save a diagnosis, triage, comparison or audit as one HTML file that opens offline and prints to PDF.

    Maps of the observed data go in only with `observed_maps=True`. `name` is for the title, and `before` is the
    diagnosis of the model that this one was meant to mend. For the maps of a live module, pass it as `generator`,
    loaded with `load_model`.
    """
    data = load_dataset(dataset)
    path = require_new(path, overwrite, data.files)
    write_whole(path, report_html(result, data, **options))
    return path
