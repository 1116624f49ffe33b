"""The sections of a report on a file that is to be published. It holds no observed cell."""

from collections.abc import Iterator

from spatialgan import __version__
from spatialgan.data.dataset import Dataset
from spatialgan.diagnostics.data.readiness import provenance_note
from spatialgan.diagnostics.verdicts import labelled
from spatialgan.generation.audit import Audit
from spatialgan.generation.disclosure import ATTACKS
from spatialgan.report import findings
from spatialgan.report.blocks import Block, Bullets, Command, Heading, Paragraph
from spatialgan.report.subject import Subject
from spatialgan.report.templates import table

RESULTS = {"fault": "fails", "sound": "passes", "skipped": "not tested", "note": "passes, with a note"}
NOT_GUARANTEED = (
    "Privacy. Two attacks were tried, and others may succeed. This is not differential privacy, and says nothing of "
    "the model's own file, nor of this file combined with other data or with further samples.",
    "That the covariates and the known totals may be published. The samples reveal much of both, and a covariate "
    "that was made from the target leaks it for training and held-out cells alike.",
    "That any single cell or point is true, or that a bias in how the data was collected has gone.",
    "That the samples are right where there was no data to compare with, or for classes that the model never saw.",
    "That the licences allow publishing. They are copied from the dataset file, unchecked.",
)


def _totals(audit: Audit, scenes: int) -> Iterator[Block]:
    def shown(value: float | None) -> str:
        return "" if value is None else f"{value:,.0f}" if audit.adds_up and value >= 100 else f"{value:,.6g}"

    yield Heading(("Totals" if audit.adds_up else "Means") + " by zone" * (len(audit.totals) > 1))
    if scenes > 1:
        yield Paragraph(f"Each of the {scenes:,} scenes of each sample is counted on its own.")
    rows = (
        {"zone": each.name, "known": shown(each.known)}
        | {"lowest sample": shown(each.lowest), "average": shown(each.mean), "highest sample": shown(each.highest)}
        for each in audit.totals
    )
    yield table(list(rows), explained=False)


def about_release(audit: Audit, dataset: Dataset, command: str | None) -> Iterator[Block]:
    sampled = " Disclosure and the findings rest on a weighted sample of its cells." * audit.sampled
    yield Paragraph(f"All {audit.members:,} sample(s) in {audit.file} were read back from the disk.{sampled}")
    rows = [
        {"check": each.kind, "result": RESULTS.get(each.severity, each.severity), "what was found": each.summary}
        for each in audit.checks
    ]
    yield table(rows, explained=False)
    if audit.notes:
        yield Heading("How it was generated")
        yield Bullets(audit.notes)
    yield from _totals(audit, len(dataset.scenes)) if audit.totals else ()
    if audit.diagnosis:
        subject = Subject(audit.diagnosis, dataset)
        yield Heading("Disclosure")
        for check in (each for each in audit.checks if each.kind in ATTACKS):
            yield from findings.in_full(subject, check, check.kind)
        yield Heading("Findings: the file against the observed data")
        yield Paragraph(f"{labelled(audit.diagnosis.verdict)}. {findings.headline(audit.diagnosis)}", "Verdict:")
        yield from findings.root_cause(subject)
        yield from findings.other_findings(subject)
        yield Bullets(audit.diagnosis.assumptions)
    else:
        yield Paragraph("The data set has no target, so the file was not compared with any data.", "Findings.")
    yield Heading("Unseen classes and values")
    yield Bullets(audit.novelty)
    yield Heading("Sources and licences")
    credits = [
        {"layer": each.layer, "source": each.source or "not stated", "licence": each.licence or "not stated"}
        for each in audit.credits
    ]
    yield table(credits, explained=False)
    yield Paragraph(provenance_note(dataset))
    yield Heading("What none of this guarantees")
    yield Bullets(NOT_GUARANTEED)
    yield Heading("Hashes")
    yield table([{"file": name, "SHA-256": digest} for name, digest in audit.hashes.items()])
    yield from [Command(command)] if command else ()
    yield Paragraph(f"spatialgan {__version__}.", "Version.")
