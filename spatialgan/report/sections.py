"""What a report says about a model, a comparison or a triage."""

import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from spatialgan import __version__
from spatialgan.data.dataset import Dataset
from spatialgan.diagnostics.data.readiness import provenance_note
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.preview import part_note, preview_map
from spatialgan.diagnostics.verdicts import labelled
from spatialgan.models.loading import load_model
from spatialgan.models.sampler import Sampler
from spatialgan.plots import tables
from spatialgan.plots.checks import check_figure, filtering_figure
from spatialgan.plots.collapse import collapse_figure, mismatch_path
from spatialgan.plots.curves import groups_figure, response_figure
from spatialgan.plots.maps import model_maps
from spatialgan.plots.sketches import measured_sketch
from spatialgan.plots.training import groups_over_steps, history_figure
from spatialgan.report.blocks import Block, bullets, chart, heading, paragraph, table
from spatialgan.report.templates import shapes_table
from spatialgan.workflows.comparison import Comparison
from spatialgan.workflows.history import histories, short_names
from spatialgan.workflows.triage import Triage

DETAILED_MODELS = 3
METHOD = (
    "The model was run over real tiles. Its mean output at each level "
    "of each covariate was compared with the observed mean, "
    "both over their overall means, with forbidden cells left out. "
    "Intervals come from resampling spatial blocks. Each covariate "
    "was also edited inside real tiles under fixed noise, and the noise "
    "was varied under a fixed condition. The verdict rests on "
    "the outputs alone; the cause and remedy also use what is known of the training."
)
NOT_PROVED = (
    "That the relation is real: a model that faithfully copies a bias in how the data was collected also passes.",
    "That the model is right in another region, at another cell size or for classes that it never saw.",
    "That the samples are private. The copying check finds only near copies, "
    "and a covariate made from the target leaks it.",
    "That single cells are right. The checks compare averages and patterns.",
)


def _maps(dataset: Dataset, models: dict[str, Sampler], found: Sequence[Diagnosis], observed: bool) -> Iterator[Block]:
    yield heading("Maps")
    if not observed and any("copying" in each.failed_checks for each in found):
        yield paragraph("Maps are left out, because the samples copy the observed data.")
    elif models and found[0].conditioning:
        previews = {name: preview_map(generator, dataset, found[0].seed) for name, generator in models.items()}
        caption = "One sample, before any mask." if len(models) > 1 else "One sample."
        band = dataset.names.index(found[0].conditioning.leading.name)
        yield chart(
            model_maps(dataset, band, previews, observed),
            caption + part_note(dataset) + ("" if observed else " The observed map is left out."),
        )


def reloaded(diagnosis: Diagnosis, factory: str | None) -> Sampler | None:
    return (
        load_model(diagnosis.model, diagnosis.card, factory)
        if diagnosis.conditioning and diagnosis.model_hash
        else None
    )


def about_model(diagnosis: Diagnosis, dataset: Dataset, generator: Sampler | None, observed: bool) -> Iterator[Block]:
    yield paragraph(labelled(diagnosis.verdict), "Verdict:")
    yield bullets(diagnosis.evidence)
    yield paragraph(diagnosis.advice.cause, "Cause.")
    yield paragraph(diagnosis.advice.remedy, "Remedy.")
    found, fix = diagnosis.conditioning, diagnosis.data_path_fix
    if found is None:
        return
    yield heading("Response to the condition")
    for index, each in enumerate(found.covariates):
        corrected = fix.after.covariates[index].response if fix else None
        yield chart(
            response_figure(each, corrected), f"{each.name}, over real tiles, with 95% intervals. {each.evidence}"
        )
    yield table(tables.covariate_rows(found))
    yield table(tables.rare_class_rows(found))
    yield heading("The four shapes")
    yield {"kind": "html", "html": shapes_table(diagnosis.verdict)}
    if generator:
        yield from _maps(dataset, {"generated": generator}, [diagnosis], observed)
    yield heading("Noise against condition")
    yield chart(collapse_figure({"this model": diagnosis}), found.noise_evidence)
    yield heading("Other checks")
    yield table(tables.check_rows(diagnosis.checks))
    yield from (
        chart(check_figure(check), f"{check.name}: {tables.passing(check.passed)}")
        for check in diagnosis.checks
        if check.labels
    )
    yield heading("The published method's three tests")
    yield table(tables.article_rows(diagnosis))


def about_comparison(comparison: Comparison, dataset: Dataset, factory: str | None, observed: bool) -> Iterator[Block]:
    groups = comparison.groups
    yield table(tables.group_rows(groups))
    yield heading("Response to the condition")
    for name in dataset.names:
        if findings := comparison.findings_for(name):
            yield chart(groups_figure(findings), f"{name}. Bands run from the lowest seed to the highest.")
    yield heading("The four shapes")
    yield {"kind": "html", "html": shapes_table(None)}
    firsts = {name: entries[0].diagnosis for name, entries in groups.items() if entries[0].diagnosis.conditioning}
    models = {name: generator for name, each in firsts.items() if (generator := reloaded(each, factory))}
    yield from _maps(dataset, models, list(firsts.values()), observed)
    yield heading("Noise against condition")
    yield chart(
        collapse_figure(comparison.named, {"rising mismatch weight": mismatch_path(comparison.mismatch_path)}),
        "Each point is a model.",
    )
    if comparison.metrics:
        yield chart(
            groups_over_steps(comparison.metrics, "gap", "real score − mismatched score"),
            "A discriminator that never sees the condition stays at exactly 0.",
        )
    if comparison.filtering:
        yield heading("Filtering an unconditional model instead")
        yield chart(filtering_figure(comparison.filtering), comparison.filtering.finding)
    yield heading("Settings that differ")
    yield table([{"setting": key} | row for key, row in comparison.differences().items()])


def about_triage(found: Triage, dataset: Dataset) -> Iterator[Block]:
    names = short_names([each.model for each in found.diagnoses])
    yield table(
        [
            {
                "model": names[each.model],
                "verdict": labelled(each.verdict),
                "curve": measured_sketch(each) or "",
                "evidence": each.evidence[0],
                "next action": each.next_action,
            }
            for each in found.diagnoses
        ],
        thumbnails="curve",
    )
    for history in histories(found.diagnoses):
        yield heading(f"Verdict by step: {history.name}")
        yield chart(history_figure(history), history.finding)
    for each in [each for each in found.diagnoses if each.conditioning and not each.ok][:DETAILED_MODELS]:
        assert each.conditioning
        yield heading(f"{names[each.model]}: {each.verdict}")
        yield chart(response_figure(each.conditioning.leading), each.advice.cause)
        yield table(tables.check_rows([check for check in each.checks if check.passed is False]))
    yield heading("The four shapes")
    yield {"kind": "html", "html": shapes_table(None)}
    yield heading("Noise against condition")
    yield chart(collapse_figure({names[each.model]: each for each in found.diagnoses}), "Each point is a checkpoint.")
    if found.passed_over:
        yield heading("Passed over")
        yield bullets([each.reason for each in found.passed_over])


def closing(diagnoses: Sequence[Diagnosis], dataset: Dataset, command: str) -> Iterator[Block]:
    names = short_names([each.model for each in diagnoses])
    yield heading("Method")
    yield paragraph(METHOD)
    yield bullets([*dict.fromkeys(note for each in diagnoses for note in each.assumptions), provenance_note(dataset)])
    yield heading("What a good result does not prove")
    yield bullets(NOT_PROVED)
    yield heading("To repeat it")
    yield {"kind": "command", "text": command}
    hashes = {names[each.model]: each.model_hash for each in diagnoses if each.model_hash} | dict(dataset.file_hashes)
    yield table(
        [
            {"file": name, "SHA-256": digest}
            for name, digest in (hashes | {"the data set as a whole": dataset.fingerprint}).items()
        ]
    )
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "numpy", "scipy", "rasterio", "onnxruntime"))
    yield paragraph(f"spatialgan {__version__}, Python {platform.python_version()}, {libraries}.", "Versions.")
    for first in diagnoses[:1]:
        yield paragraph(f"{first.seed}.", "Seed.")
        yield paragraph(
            "; ".join(f"{key.replace('_', ' ')} {value}" for key, value in first.thresholds) + ".", "Thresholds."
        )
