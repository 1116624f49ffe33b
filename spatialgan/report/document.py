"""Putting a report together and saving it."""

import shlex
from pathlib import Path
from typing import Any

from plotly.offline import get_plotlyjs

from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.models.sampler import Sampler
from spatialgan.report.sections import about_comparison, about_model, about_triage, closing, reloaded
from spatialgan.report.templates import TEMPLATES
from spatialgan.storage import require_new, write_whole
from spatialgan.workflows.comparison import Comparison
from spatialgan.workflows.history import short_names
from spatialgan.workflows.triage import Triage

Reportable = Diagnosis | Comparison | Triage


def report_html(
    result: Reportable,
    dataset: Dataset,
    *,
    observed_maps: bool = False,
    generator: Sampler | None = None,
    factory: str | None = None,
    command: str | None = None,
) -> str:
    if isinstance(result, Triage) and len(result.diagnoses) == 1:
        result = result.diagnoses[0]
    if isinstance(result, Diagnosis):
        diagnoses, title = [result], f"Diagnosis of {Path(result.model).name}"
        blocks = about_model(result, dataset, generator or reloaded(result, factory), observed_maps)
    elif isinstance(result, Comparison):
        diagnoses, title = [entry.diagnosis for entry in result.entries], "Comparison"
        blocks = about_comparison(result, dataset, factory, observed_maps)
    else:
        diagnoses, title, blocks = list(result.diagnoses), "Triage", about_triage(result, dataset)
    # Names alone, so that a report does not give away the folders of the machine that made it.
    models = short_names([each.model for each in diagnoses]).values()
    source = Path(dataset.source).name or "DATASET"
    command = command or shlex.join(
        ["spatialgan", "diagnose", *models, "--data", source, "--seed", str(diagnoses[0].seed if diagnoses else 0)]
    )
    return TEMPLATES.get_template("report.html").render(
        title=f"{title} on {dataset.name}",
        finding=result.finding,
        blocks=[*blocks, *closing(diagnoses, dataset, command)],
        plotly=get_plotlyjs(),
    )


def write_report(
    result: Reportable, dataset: DatasetLike, path: str | Path, *, overwrite: bool = False, **options: Any
) -> Path:
    """Save a report. Maps of the observed data go in only with `observed_maps=True`."""
    require_new(Path(path), overwrite)
    write_whole(Path(path), report_html(result, load_dataset(dataset), **options))
    return Path(path)
