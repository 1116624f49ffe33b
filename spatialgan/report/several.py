"""The sections about several models: a comparison, and a triage."""

from collections.abc import Iterator, Mapping, Sequence

from spatialgan.data.dataset import Dataset
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.preview import part_note
from spatialgan.plots import tables
from spatialgan.plots.checks import filtering_figure
from spatialgan.plots.curves import groups_figure
from spatialgan.plots.maps import model_maps
from spatialgan.plots.training import groups_over_steps, history_figure
from spatialgan.report.blocks import Beside, Block, Figure, Heading, Paragraph
from spatialgan.report.subject import Subject
from spatialgan.report.templates import table
from spatialgan.workflows.comparison import Comparison
from spatialgan.workflows.history import histories

MODELS_ACROSS = 3  # more would not fit on a sheet of paper


def curves(comparison: Comparison, dataset: Dataset, covariate: str, key: str = "comparison") -> Iterator[Block]:
    if uses := comparison.findings_for(covariate):
        seeds = " A band runs from the lowest seed to the highest." * any(len(each) > 1 for each in uses.values())
        yield Figure(groups_figure(dataset, uses), key, f"Means over real tiles, at the observed overall level.{seeds}")


def side_by_side(
    subjects: Mapping[str, Subject], covariate: int, band: int | None = None, scene: int | None = None
) -> Iterator[Block]:
    previews = {name: preview for name, subject in subjects.items() if (preview := subject.preview(scene))}
    if previews:
        first = next(iter(subjects.values()))
        caption = f"One sample of each, before any mask, on one colour scale.{part_note(first.dataset)}"
        yield Figure(model_maps(first.dataset, covariate, previews, first.observed, band), "comparison-maps", caption)


def training(comparison: Comparison) -> Iterator[Block]:
    if comparison.metrics:
        gap = groups_over_steps(comparison.metrics, "gap", "real score − mismatched score")
        losses = groups_over_steps(comparison.metrics, "discriminator", "discriminator's loss")
        if gap.data:
            left = Figure(gap, "gaps", "A discriminator that never sees the condition stays at exactly 0.")
            right = Figure(losses, "losses", "The loss alone does not show which model uses its condition.")
            yield Beside([[left], [right]])
    if comparison.filtering:
        yield Heading("Filtering an unconditional model instead")
        yield Figure(filtering_figure(comparison.filtering), "filtering", comparison.filtering.finding)
    if differences := comparison.differences():
        yield Heading("Settings that differ")
        names = list(comparison.groups)
        across = len(names) if len(names) <= MODELS_ACROSS + 1 else MODELS_ACROSS
        for start in range(0, len(names), across):
            shown = names[start : start + across]
            rows = [
                {"setting": key.replace("_", " ")} | {name: row[name] for name in shown}
                for key, row in differences.items()
            ]
            yield table(rows, explained=False)


def by_step(diagnoses: Sequence[Diagnosis]) -> Iterator[Block]:
    for number, history in enumerate(histories(diagnoses)):
        yield Heading(f"By training step: {history.name}")
        yield Paragraph(history.finding)
        yield Figure(
            history_figure(history),
            f"history-{number}",
            "Above 0 beats a plain regression. Wild values lie on the floor.",
        )


def ranking(diagnoses: Sequence[Diagnosis], names: Mapping[str, str]) -> Block:
    return table(tables.triage_rows(diagnoses, names), thumbnails="curve")
