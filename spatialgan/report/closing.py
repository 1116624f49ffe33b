"""How a report ends: the method, its limits, and what it takes to repeat it."""

import platform
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from spatialgan import __version__
from spatialgan.data.dataset import Dataset
from spatialgan.diagnostics.data.readiness import provenance_note
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.report.blocks import Block, Bullets, Command, Heading, Paragraph
from spatialgan.report.templates import table
from spatialgan.workflows.history import short_names

METHOD = (
    "The model's samples over real tiles were compared with the observed data, with forbidden cells left out. "
    "Intervals come from leaving out blocks of cells and scenes. A finding is a fault when its evidence is clear and "
    "its size passes a stated tolerance, and a model is healthy only if it has no fault. The findings rest on the "
    "outputs alone; causes and remedies also use what is known of the training."
)
NOT_PROVED = (
    "That the relation is real: a model that faithfully copies a bias in how the data was collected also passes.",
    "That the model is right in another region, at another cell size or for classes that it never saw.",
    "That the samples are private. The copying check finds only near copies, "
    "and a covariate made from the target leaks it.",
    "That single cells are right. The checks compare averages and patterns.",
)


def closing(diagnoses: Sequence[Diagnosis], dataset: Dataset, command: str) -> Iterator[Block]:
    names = short_names([each.model for each in diagnoses])
    yield Heading("Method")
    yield Paragraph(METHOD)
    assumed = dict.fromkeys(note for each in diagnoses for note in each.assumptions) if len(diagnoses) > 1 else ()
    yield Bullets([*assumed, provenance_note(dataset)])
    yield Heading("What a good result does not prove")
    yield Bullets(NOT_PROVED)
    yield Heading("To repeat it")
    yield Command(command)
    hashes = {names[each.model]: each.model_hash for each in diagnoses if each.model_hash} | dict(dataset.file_hashes)
    yield table(
        [
            {"file": name, "SHA-256": digest}
            for name, digest in (hashes | {"the data set as a whole": dataset.fingerprint}).items()
        ]
    )
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "numpy", "scipy", "rasterio", "onnxruntime"))
    yield Paragraph(f"spatialgan {__version__}, Python {platform.python_version()}, {libraries}.", "Versions.")
    for first in diagnoses[:1]:
        yield Paragraph(f"{first.seed}.", "Seed.")
        yield Paragraph(
            "; ".join(f"{key.replace('_', ' ')} {value}" for key, value in first.thresholds) + ".",
            "Thresholds.",
            quiet=True,
        )
