"""Find out whether a spatial GAN uses its covariates, why not, and how to fix it."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Imported on first use, so that `spatialgan --help` does not wait for torch.
_HOMES = {
    "Audit": "generation.audit",
    "Card": "models.card",
    "Dataset": "data.dataset",
    "Diagnosis": "diagnostics.diagnosis",
    "Finding": "diagnostics.findings",
    "Monitor": "workflows.monitor",
    "SpatialGanError": "errors",
    "Thresholds": "diagnostics.thresholds",
    "Workers": "workflows.executor",
    "assert_healthy": "workflows.triage",
    "audit": "generation.audit",
    "check": "diagnostics.data.readiness",
    "compare": "workflows.arrangements",
    "dataset_from_arrays": "data.arrays",
    "dataset_from_pairs": "data.arrays",
    "diagnose": "workflows.triage",
    "example": "workflows.demo",
    "diagnose_ensemble": "workflows.triage",
    "export": "models.loading",
    "generate": "generation.region",
    "load_dataset": "data.loading",
    "load_model": "models.loading",
    "save_card": "workflows.guessing",
    "save_corrected": "workflows.correction",
    "train": "gan.loop",
    "triage": "workflows.triage",
    "write_report": "report.document",
}
__all__ = [*_HOMES]

if TYPE_CHECKING:
    from spatialgan.data.arrays import dataset_from_arrays as dataset_from_arrays
    from spatialgan.data.arrays import dataset_from_pairs as dataset_from_pairs
    from spatialgan.data.dataset import Dataset as Dataset
    from spatialgan.data.loading import load_dataset as load_dataset
    from spatialgan.diagnostics.data.readiness import check as check
    from spatialgan.diagnostics.diagnosis import Diagnosis as Diagnosis
    from spatialgan.diagnostics.findings import Finding as Finding
    from spatialgan.diagnostics.thresholds import Thresholds as Thresholds
    from spatialgan.errors import SpatialGanError as SpatialGanError
    from spatialgan.gan.loop import train as train
    from spatialgan.generation.audit import Audit as Audit
    from spatialgan.generation.audit import audit as audit
    from spatialgan.generation.region import generate as generate
    from spatialgan.models.card import Card as Card
    from spatialgan.models.loading import export as export
    from spatialgan.models.loading import load_model as load_model
    from spatialgan.report.document import write_report as write_report
    from spatialgan.workflows.arrangements import compare as compare
    from spatialgan.workflows.correction import save_corrected as save_corrected
    from spatialgan.workflows.demo import example as example
    from spatialgan.workflows.executor import Workers as Workers
    from spatialgan.workflows.guessing import save_card as save_card
    from spatialgan.workflows.monitor import Monitor as Monitor
    from spatialgan.workflows.triage import assert_healthy as assert_healthy
    from spatialgan.workflows.triage import diagnose as diagnose
    from spatialgan.workflows.triage import diagnose_ensemble as diagnose_ensemble
    from spatialgan.workflows.triage import triage as triage


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'spatialgan' has no attribute '{name}'")
    return getattr(importlib.import_module(f"spatialgan.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
