"""What a report says about a model, a comparison or a triage."""

import json
import platform
import shlex
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import plotly.graph_objects as go
import plotly.io
from plotly.offline import get_plotlyjs

from spatialgan import __version__
from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.preview import preview_map
from spatialgan.diagnostics.readiness import provenance_note
from spatialgan.diagnostics.verdicts import labelled
from spatialgan.figures import tables
from spatialgan.figures.checks import check_figure, filtering_figure
from spatialgan.figures.collapse import collapse_figure, mismatch_path
from spatialgan.figures.curves import groups_figure, response_figure, sweep_figure
from spatialgan.figures.maps import model_maps
from spatialgan.figures.sketches import measured_sketch
from spatialgan.figures.training import groups_over_steps, history_figure
from spatialgan.models.generator import Generator
from spatialgan.models.loading import load_model
from spatialgan.report.templates import TEMPLATES, rows_table, shapes_table
from spatialgan.storage import require_new, write_whole
from spatialgan.workflows.compare import Comparison
from spatialgan.workflows.history import histories, short_names
from spatialgan.workflows.triage import Triage

Block = dict[str, Any]
Reportable = Diagnosis | Comparison | Triage
WIDTH = 700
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


def _figure(figure: go.Figure, caption: str) -> Block:
    drawn = json.loads(plotly.io.to_json(figure, validate=False))
    drawn["layout"] |= {
        "width": WIDTH,
        "template": {"layout": plotly.io.templates["plotly_white"].layout.to_plotly_json()},
    }
    drawn["config"] = {
        "displaylogo": False,
        "toImageButtonOptions": {"format": "svg"},
        "modeBarButtonsToRemove": ["sendChartToCloud"],
    }
    return {"kind": "figure", "figure": drawn, "caption": caption}


def _heading(text: str) -> Block:
    return {"kind": "heading", "text": text}


def _paragraph(text: str, lead: str = "") -> Block:
    return {"kind": "paragraph", "text": text, "lead": lead}


def _table(rows: Sequence[dict[str, str]], thumbnails: str | None = None) -> Block:
    return {"kind": "html", "html": rows_table(rows, thumbnails) if rows else ""}


def _list(entries: Sequence[str]) -> Block:
    return {"kind": "list", "entries": entries}


def _maps(
    dataset: Dataset, models: dict[str, Generator], found: Sequence[Diagnosis], observed: bool
) -> Iterator[Block]:
    yield _heading("Maps")
    if not observed and any("copying" in each.failed_checks for each in found):
        yield _paragraph("Maps are left out, because the samples copy the observed data.")
    elif models and found[0].conditioning:
        previews = {name: preview_map(generator, dataset, found[0].seed) for name, generator in models.items()}
        caption = "One sample, before any mask." if len(models) > 1 else "One sample."
        band = dataset.names.index(found[0].conditioning.leading.name)
        yield _figure(
            model_maps(dataset, band, previews, observed),
            caption + ("" if observed else " The observed map is left out."),
        )


def _reloaded(diagnosis: Diagnosis, factory: str | None) -> Generator | None:
    return (
        load_model(diagnosis.model, diagnosis.card, factory)
        if diagnosis.conditioning and diagnosis.model_hash
        else None
    )


def _about_model(
    diagnosis: Diagnosis, dataset: Dataset, generator: Generator | None, observed: bool
) -> Iterator[Block]:
    yield _paragraph(labelled(diagnosis.verdict), "Verdict:")
    yield _list(diagnosis.evidence)
    yield _paragraph(diagnosis.advice.cause, "Cause.")
    yield _paragraph(diagnosis.advice.remedy, "Remedy.")
    found, fix = diagnosis.conditioning, diagnosis.data_path_fix
    if found is None:
        return
    yield _heading("Response to the condition")
    for index, each in enumerate(found.covariates):
        corrected = fix.after.covariates[index].response if fix else None
        yield _figure(
            response_figure(each, corrected), f"{each.name}, over real tiles, with 95% intervals. {each.evidence}"
        )
    yield _figure(
        sweep_figure(found.leading.sweep, found.leading.name, found.leading.categorical), "The sweep under fixed noise."
    )
    yield _table(tables.covariate_rows(found))
    yield _table(tables.rare_class_rows(found))
    yield _heading("The four shapes")
    yield {"kind": "html", "html": shapes_table(diagnosis.verdict)}
    if generator:
        yield from _maps(dataset, {"generated": generator}, [diagnosis], observed)
    yield _heading("Noise against condition")
    yield _figure(collapse_figure({"this model": diagnosis}), found.noise_evidence)
    yield _heading("Other checks")
    yield _table(tables.check_rows(diagnosis.checks))
    yield from (
        _figure(check_figure(check), f"{check.name}: {tables.passing(check.passed)}")
        for check in diagnosis.checks
        if check.labels
    )
    yield _heading("The article's three tests")
    yield _table(tables.article_rows(diagnosis))


def _about_comparison(comparison: Comparison, dataset: Dataset, factory: str | None, observed: bool) -> Iterator[Block]:
    groups = comparison.groups
    yield _table(tables.group_rows(groups))
    yield _heading("Response to the condition")
    for name in dataset.names:
        if findings := comparison.findings_for(name):
            yield _figure(groups_figure(findings), f"{name}. Bands run from the lowest seed to the highest.")
    yield _heading("The four shapes")
    yield {"kind": "html", "html": shapes_table(None)}
    firsts = {name: entries[0].diagnosis for name, entries in groups.items() if entries[0].diagnosis.conditioning}
    models = {name: generator for name, each in firsts.items() if (generator := _reloaded(each, factory))}
    yield from _maps(dataset, models, list(firsts.values()), observed)
    yield _heading("Noise against condition")
    yield _figure(
        collapse_figure(comparison.named, {"rising mismatch weight": mismatch_path(comparison.mismatch_path)}),
        "Each point is a model.",
    )
    if comparison.metrics:
        yield _figure(
            groups_over_steps(comparison.metrics, "gap", "real score − mismatched score"),
            "A discriminator that never sees the condition stays at exactly 0.",
        )
    if comparison.filtering:
        yield _heading("Filtering an unconditional model instead")
        yield _figure(filtering_figure(comparison.filtering), comparison.filtering.finding)
    yield _heading("Settings that differ")
    yield _table([{"setting": key} | row for key, row in comparison.differences().items()])


def _about_triage(found: Triage, dataset: Dataset) -> Iterator[Block]:
    names = short_names([each.model for each in found.diagnoses])
    yield _table(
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
        yield _heading(f"Verdict by step: {history.name}")
        yield _figure(history_figure(history), history.finding)
    for each in [each for each in found.diagnoses if each.conditioning and not each.ok][:DETAILED_MODELS]:
        assert each.conditioning
        yield _heading(f"{names[each.model]}: {each.verdict}")
        yield _figure(response_figure(each.conditioning.leading), each.advice.cause)
        yield _table(tables.check_rows([check for check in each.checks if check.passed is False]))
    yield _heading("The four shapes")
    yield {"kind": "html", "html": shapes_table(None)}
    yield _heading("Noise against condition")
    yield _figure(collapse_figure({names[each.model]: each for each in found.diagnoses}), "Each point is a checkpoint.")
    if found.passed_over:
        yield _heading("Passed over")
        yield _list([each.reason for each in found.passed_over])


def _closing(diagnoses: Sequence[Diagnosis], dataset: Dataset, command: str) -> Iterator[Block]:
    names = short_names([each.model for each in diagnoses])
    yield _heading("Method")
    yield _paragraph(METHOD)
    yield _list([*dict.fromkeys(note for each in diagnoses for note in each.assumptions), provenance_note(dataset)])
    yield _heading("What a good result does not prove")
    yield _list(NOT_PROVED)
    yield _heading("To repeat it")
    yield {"kind": "command", "text": command}
    hashes = {names[each.model]: each.model_hash for each in diagnoses if each.model_hash} | dict(dataset.file_hashes)
    yield _table(
        [
            {"file": name, "SHA-256": digest}
            for name, digest in (hashes | {"the data set as a whole": dataset.fingerprint}).items()
        ]
    )
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "numpy", "scipy", "rasterio", "onnxruntime"))
    yield _paragraph(f"spatialgan {__version__}, Python {platform.python_version()}, {libraries}.", "Versions.")
    for first in diagnoses[:1]:
        yield _paragraph(f"{first.seed}.", "Seed.")
        yield _paragraph(
            "; ".join(f"{key.replace('_', ' ')} {value}" for key, value in first.thresholds) + ".", "Thresholds."
        )


def report_html(
    result: Reportable,
    dataset: Dataset,
    *,
    observed_maps: bool = False,
    generator: Generator | None = None,
    factory: str | None = None,
    command: str | None = None,
) -> str:
    if isinstance(result, Triage) and len(result.diagnoses) == 1:
        result = result.diagnoses[0]
    if isinstance(result, Diagnosis):
        diagnoses, title = [result], f"Diagnosis of {Path(result.model).name}"
        blocks = _about_model(result, dataset, generator or _reloaded(result, factory), observed_maps)
    elif isinstance(result, Comparison):
        diagnoses, title = [entry.diagnosis for entry in result.entries], "Comparison"
        blocks = _about_comparison(result, dataset, factory, observed_maps)
    else:
        diagnoses, title, blocks = list(result.diagnoses), "Triage", _about_triage(result, dataset)
    # Names alone, so that a report does not give away the folders of the machine that made it.
    models = short_names([each.model for each in diagnoses]).values()
    source = Path(dataset.source).name or "DATASET"
    command = command or shlex.join(
        ["spatialgan", "diagnose", *models, "--data", source, "--seed", str(diagnoses[0].seed if diagnoses else 0)]
    )
    return TEMPLATES.get_template("report.html").render(
        title=f"{title} on {dataset.name}",
        finding=result.finding,
        blocks=[*blocks, *_closing(diagnoses, dataset, command)],
        plotly=get_plotlyjs(),
    )


def write_report(
    result: Reportable, dataset: DatasetLike, path: str | Path, *, overwrite: bool = False, **options: Any
) -> Path:
    """Save a report. Maps of the observed data go in only with `observed_maps=True`."""
    require_new(Path(path), overwrite)
    write_whole(Path(path), report_html(result, load_dataset(dataset), **options))
    return Path(path)
