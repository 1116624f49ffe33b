"""What a written file holds, read back from the disk. Nothing here runs the model."""

from pathlib import Path

from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.data.samples import open_samples
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.findings import Finding
from spatialgan.diagnostics.held_out import training_of
from spatialgan.diagnostics.novelty import describe_novelty
from spatialgan.diagnostics.recipes import code_for
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS, Thresholds
from spatialgan.generation.disclosure import ATTACKS, disclosure_findings
from spatialgan.generation.read_back import Reading, ZoneTotal, points_kept, rules_kept
from spatialgan.generation.zones import read_zones
from spatialgan.models.architecture import Architecture
from spatialgan.models.loading import CardLike, ModelLike
from spatialgan.models.sampler import Sampler
from spatialgan.records import Progress, Result, no_progress
from spatialgan.storage import file_hash
from spatialgan.workflows.guessing import fitted_model
from spatialgan.workflows.triage import diagnose_ensemble


class Credit(Result):
    layer: str
    source: str | None
    licence: str | None


class Audit(Result):
    """What a file of samples holds, and whether it is fit to publish."""

    file: str
    dataset: str
    members: int
    adds_up: bool  # the totals are sums, and otherwise means
    totals: tuple[ZoneTotal, ...]  # the whole grid, then each zone; none for classes
    checks: tuple[Finding, ...]  # disclosure, and the file against the rules that it was made under
    diagnosis: Diagnosis | None  # of the file; it takes a target
    novelty: tuple[str, ...]  # classes, values and cell sizes that the model never saw
    credits: tuple[Credit, ...]
    hashes: dict[str, str]
    sampled: bool  # disclosure and the diagnosis looked at a sample of the cells
    notes: tuple[str, ...] = ()  # on how it was generated, which the file cannot show

    @property
    def faults(self) -> list[Finding]:
        """The reasons not to publish it. A mere difference from the data is not among them."""
        copying = [each for each in self.diagnosis.faults if each.kind == "copying"] if self.diagnosis else []
        return [*(check for check in self.checks if check.is_fault), *copying[:1]]

    @property
    def finding(self) -> str:
        """The answer in one plain sentence."""
        if self.faults:
            return f"Do not publish this file: it fails on {', '.join(check.kind for check in self.faults)}."
        attacks = [check for check in self.checks if check.kind in ATTACKS]
        doubtful = [check.kind for check in attacks if check.severity not in ("sound", "skipped")]
        untested = [check.kind for check in attacks if check.severity == "skipped"]
        disclosure = "neither test found disclosure"
        if doubtful or len(untested) == len(attacks):
            disclosure = "the tests could not rule out disclosure"
        elif untested:
            disclosure = f"no disclosure was found, but {untested[0]} was not tested"
        faulty = dict.fromkeys(each.kind for each in self.diagnosis.faults) if self.diagnosis else ()
        return (
            f"The file keeps its rules, and {disclosure}."
            + f" It differs from the data: {', '.join(faulty)}." * bool(faulty)
        )


def audit(
    samples: str | Path,
    dataset: DatasetLike,
    model: ModelLike | None = None,
    *,
    points: str | Path | None = None,
    total: float | None = None,
    zones: str | Path | None = None,
    zone_totals: str | None = None,
    card: CardLike | None = None,
    factory: str | None = None,
    seed: int = 0,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
    progress: Progress = no_progress,
) -> Audit:
    """Check a file of samples before it is published. The model only tells what it was trained on."""
    data, paths = load_dataset(dataset), [Path(each).expanduser() if each else None for each in (points, zones)]
    path, sampler = Path(samples).expanduser(), None if model is None else fitted_model(model, data, card, factory)
    saved, districts = open_samples(path, data), read_zones(paths[1], zone_totals, data) if paths[1] else None
    reading = Reading(saved, data, sampler, districts)
    reading.read(progress)
    adds_up = bool(points or total or zone_totals) or _holds_amounts(data, sampler)
    totals = tuple(reading.totals(adds_up, total))
    progress(0.9, "Testing for disclosure")
    training = training_of(sampler) if sampler else None
    checks = [*disclosure_findings(saved, data, training, thresholds), *rules_kept(reading.counts, totals)]
    checks += [points_kept(paths[0], reading)] if paths[0] else []
    files = [path, *paths, Path(data.source) if data.source else None, *(sampler.files if sampler else ())]
    credits = [Credit(layer="target", source=data.target_credit[0], licence=data.target_credit[1])] * bool(data.bands)
    return Audit(
        file=path.name,
        dataset=data.name,
        members=saved.members,
        adds_up=adds_up,
        totals=totals,
        checks=tuple(checks),
        diagnosis=_diagnosis(path, data, sampler, seed, thresholds) if data.target else None,
        novelty=_novelty(reading, data, sampler),
        credits=(
            *credits,
            *(Credit(layer=each.name, source=each.origin, licence=each.licence) for each in data.covariates),
        ),
        hashes=_hashes(data, [each for each in files if each and each.is_file()]),
        sampled=data.study.sampled,
    )


def _diagnosis(path: Path, dataset: Dataset, sampler: Sampler | None, seed: int, thresholds: Thresholds) -> Diagnosis:
    """Of the file alone. The model only decides whether lines for a pix2pix loop are of any use."""
    diagnosis = diagnose_ensemble(path, dataset, seed=seed, thresholds=thresholds)
    findings = (each.model_copy(update={"code": each.code and code_for(each, sampler)}) for each in diagnosis.findings)
    return diagnosis.model_copy(update={"findings": tuple(findings)})


def _hashes(dataset: Dataset, files: list[Path]) -> dict[str, str]:
    """By name; by path where the name is taken, as by an output that is called after the target."""
    hashes = dict(dataset.file_hashes)
    for file in files:
        digest = file_hash(file)
        hashes[file.name if hashes.get(file.name, digest) == digest else str(file.absolute())] = digest
    return hashes


def _holds_amounts(dataset: Dataset, sampler: Sampler | None) -> bool:
    if dataset.described_target or not sampler:
        return bool(dataset.described_target and dataset.described_target.adds_up)
    return sampler.card.output.kind == "rate" or isinstance(
        getattr(sampler.network, "architecture", None), Architecture
    )


def _novelty(reading: Reading, dataset: Dataset, sampler: Sampler | None) -> tuple[str, ...]:
    if not sampler:
        return ("No model was given, so it is not known what it was trained on.",)
    notes = describe_novelty(sampler.card, dataset, reading.novelty, reading.area, exact=len(dataset.scenes) == 1)
    unknown = [spec.covariate for spec in sampler.card.inputs if not (spec.classes or spec.seen)]
    notes += [f"The card does not say what range of {', '.join(unknown)} training covered."] * bool(unknown)
    return tuple(notes) or ("The covariates hold no class and no value that the model did not see in training.",)
