"""The checks beyond conditioning. Each passes or fails against the data's own variation, apart from the verdict."""

from spatialgan.diagnostics.checks.calibration import check_calibration
from spatialgan.diagnostics.checks.clustering import check_clustering
from spatialgan.diagnostics.checks.copying import check_copying
from spatialgan.diagnostics.checks.correlation import check_correlation
from spatialgan.diagnostics.checks.evidence import Check, Evidence
from spatialgan.diagnostics.checks.forbidden import check_forbidden
from spatialgan.diagnostics.checks.histogram import check_histogram
from spatialgan.diagnostics.checks.total import check_total
from spatialgan.diagnostics.conditioning import Trial
from spatialgan.diagnostics.thresholds import Thresholds

AGAINST_THE_TARGET = {
    "total": check_total,
    "histogram": check_histogram,
    "clustering": check_clustering,
    "correlation": check_correlation,
    "calibration": check_calibration,
    "copying": check_copying,
}


def run_checks(trial: Trial, seed: int, thresholds: Thresholds) -> tuple[Check, ...]:
    evidence = Evidence(trial, seed, thresholds)
    others = [
        check(evidence)
        if trial.ground.observed.any()
        else Check(name=name, summary="There is no target to compare with.")
        for name, check in AGAINST_THE_TARGET.items()
    ]
    return (check_forbidden(evidence), *others)
