"""Generating over a data set's whole grid."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.data.targets import Categorical, Count, TargetKind
from spatialgan.data.windows import Window
from spatialgan.diagnostics.novelty import describe_novelty
from spatialgan.errors import DataError
from spatialgan.generation.files import Writer, scenes_share_place
from spatialgan.generation.geotiff import geotiff_writer
from spatialgan.generation.output import output_of
from spatialgan.generation.request import Request
from spatialgan.generation.sampling import SQUARE, Account, WindowJob
from spatialgan.generation.totals import Tally, deal_out, listed
from spatialgan.models.loading import CardLike, ModelLike, load_model, model_file
from spatialgan.models.native import is_native
from spatialgan.models.sampler import Sampler
from spatialgan.records import Progress, Result, no_progress
from spatialgan.storage import remove_abandoned
from spatialgan.workflows.executor import Workers

# Audits, zones and guessed cards are imported where they are used: together they would add a second to every run.
if TYPE_CHECKING:
    from spatialgan.generation.audit import Audit
else:
    Audit = Any

WINDOW_VALUES = 2**22
VALUES_A_SECOND = 25e6  # a guess: cells times input channels, with each sample counting as two more
NOTABLE_SHARE = 0.01

Place = tuple[Window, int]  # a window of a scene


class Generation(Result):
    """What `generate` wrote."""

    path: str  # of the samples
    points: str | None  # the path of the points, if there are any
    bands: tuple[str, ...]  # the layers of the file, in order
    totals: tuple[float, ...]  # by sample, over all scenes
    notes: tuple[str, ...]  # all that readers of the files should know
    kind: TargetKind = "count"  # of the target
    cells: int = 0  # that hold a value, over all scenes and bands
    audit: Audit | None = None  # if it was asked for

    @property
    def summary(self) -> str:
        total = float(np.mean(self.totals))
        return {
            "count": f"A sample adds up to {total:,.0f} on average.",
            "continuous": f"The samples' mean is {total / max(self.cells, 1):,.6g}.",
            "categorical": "The samples are class codes.",
        }[self.kind]


def generate(
    model: ModelLike,
    dataset: DatasetLike,
    out: str | Path,
    *,
    samples: int = 1,
    seed: int = 0,
    points: str | Path | None = None,
    quantiles: Sequence[float] | None = None,
    total: float | None = None,
    zones: str | Path | None = None,
    zone_totals: str | None = None,
    audit: bool = False,
    card: CardLike | None = None,
    factory: str | None = None,
    overwrite: bool = False,
    window: int | None = None,
    workers: Workers = Workers(),
    progress: Progress = no_progress,
) -> Generation:
    """Write samples on the data set's grid to a .tif or .nc file or, given `quantiles`, their mean and those.

    Each sample of counts can be made to meet a `total`, or the column `zone_totals` of the polygons in `zones`.
    With `audit`, the file is then read back and tested; `write_report` takes the result's `audit`.
    """
    request = Request.checked(
        out=out,
        points=points,
        zones=zones,
        samples=samples,
        seed=seed,
        quantiles=quantiles,
        total=total,
        zone_totals=zone_totals,
        window=window,
        audit=audit,
    )
    data = load_dataset(dataset)
    sampler = _sampler(model, data, card, factory)
    request.require_new(overwrite, [*data.files, *sampler.files])
    sampler.require_fit(data)
    job = _job(request, sampler, data, factory)
    places = _places(job, sampler, window)
    cells = max(place.height * place.width for place, _ in places)
    seconds = cells * (sampler.card.channels + 2 * samples) / VALUES_A_SECOND
    if not (sampler.native or sampler.path):
        workers = Workers(1)  # a module or function lives in this process only

    def run(task: Callable[..., Any], jobs: Sequence[tuple], doing: str) -> Iterator[Any]:
        for index, result in workers.run(task, jobs, ordered=True, seconds_each=seconds):
            progress((index + 1) / len(jobs), doing)
            yield result

    account = Account(np.zeros(samples))
    with ExitStack() as files:
        writers = _open_writers(files, request, job)
        shares: Sequence[dict[Window, np.ndarray] | None] = [None] * len(places)
        notes: list[str] = []
        if request.has_totals:
            shares, notes = _shares(job, request, places, list(run(job.add_up, places, "Adding up")))
        jobs = [(*place, share) for place, share in zip(places, shares, strict=True)]
        for place, (members, part) in zip(places, run(job.generate, jobs, "Generating"), strict=True):
            account.add(part)
            for write in writers:
                write(*place, members)
        if not account.area:
            raise DataError("No cell of the region has data in every covariate; check that the files overlap.")
    notes = [*_notes(sampler, job, account), *(job.zones.notes if job.zones else ()), *notes, *account.remarks]
    return Generation(
        audit=_audit(request, data, sampler, notes, progress) if audit else None,
        path=str(request.out),
        points=str(request.points) if request.points else None,
        bands=job.output.layer_names(data.scenes),
        totals=tuple(account.totals),
        notes=tuple(notes),
        kind=job.output.target.kind,
        cells=account.cells * len(job.output.target.bands),
    )


def _sampler(model: ModelLike, dataset: Dataset, card: CardLike | None, factory: str | None) -> Sampler:
    if isinstance(model, str | Path) and model_file(model).is_file() and is_native(model_file(model)):
        return load_model(model, card)
    from spatialgan.workflows.guessing import fitted_model

    return fitted_model(model, dataset, card, factory)


def _audit(request: Request, dataset: Dataset, sampler: Sampler, notes: list[str], progress: Progress) -> Audit:
    from spatialgan.generation.audit import audit

    rules: dict[str, Any] = request.model_dump(include={"points", "total", "zones", "zone_totals", "seed"})
    made = audit(request.out, dataset, sampler, **rules, progress=progress)
    said = {*made.novelty, *(made.diagnosis.assumptions if made.diagnosis else ())}
    return made.model_copy(update={"notes": tuple(note for note in notes if note not in said)})


def _job(request: Request, sampler: Sampler, dataset: Dataset, factory: str | None) -> WindowJob:
    output = output_of(sampler, dataset, request.needs_counts)
    request.require_suits(output.target)
    zones = None
    if request.zones:
        from spatialgan.generation.zones import read_zones

        zones = read_zones(request.zones, request.zone_totals, dataset)
    rounds = not output.whole_numbers and bool(request.points or request.zone_totals)
    output = replace(
        output,
        samples=request.samples,
        quantiles=request.quantiles,
        whole_numbers=output.whole_numbers or rounds,
        largest=np.inf if request.has_totals or rounds else output.largest,
    )
    return WindowJob(sampler, factory, dataset, output, request.seed, zones if request.zone_totals else None, rounds)


def _places(job: WindowJob, sampler: Sampler, side: int | None) -> list[Place]:
    layers = job.output.samples * len(job.output.target.bands)
    side = side or max(min(1024, int((WINDOW_VALUES / layers) ** 0.5)), *sampler.card.shape)
    windows = list(job.dataset.windows(max(1, side // SQUARE) * SQUARE))
    return [(window, scene) for scene in range(len(job.dataset.scenes)) for window in windows]


def _open_writers(files: ExitStack, request: Request, job: WindowJob) -> list[Writer]:
    """The raster is closed and checked first, so that points never appear without it."""
    for path in request.outputs:
        remove_abandoned(path.parent)
    writers = []
    if request.points:
        from spatialgan.generation.points import points_writer

        writers.append(points_writer(request.points, job.dataset, job.output.target.bands, job.zones, job.seed))
    if request.out.suffix.lower() == ".nc":
        from spatialgan.generation.netcdf import netcdf_writer

        writers.append(netcdf_writer(request.out, job.dataset, job.output))
    else:
        writers.append(geotiff_writer(request.out, job.dataset, job.output))
    return [files.enter_context(writer) for writer in writers]


def _shares(
    job: WindowJob, request: Request, places: list[Place], tallies: list[dict[Window, Tally]]
) -> tuple[list[dict[Window, np.ndarray]], list[str]]:
    """For each place, what its squares must add up to; and a note on zones that had to be filled evenly."""
    totals, names = (job.zones.totals, job.zones.names) if job.zones else (np.array([request.total]), ["the region"])
    by_scene: dict[int, dict[Window, Tally]] = {}
    for (_, scene), of_window in zip(places, tallies, strict=True):
        by_scene.setdefault(scene, {}).update(of_window)
    dealt = {scene: deal_out(squares, totals, names, job.output.whole_numbers) for scene, squares in by_scene.items()}
    shares = [
        {square: dealt[scene][0][square] for square in of_window}
        for (_, scene), of_window in zip(places, tallies, strict=True)
    ]
    empty = list(dict.fromkeys(name for _, of_scene in dealt.values() for name in of_scene))
    return shares, [f"Some samples had nothing in {listed(empty)}, so the total was spread evenly there."] * bool(empty)


def _notes(sampler: Sampler, job: WindowJob, account: Account) -> list[str]:
    notes = describe_novelty(
        sampler.card, job.dataset, account.novelty, account.area, exact=len(job.dataset.scenes) == 1
    )
    if sampler.guess:
        notes.append("The model has no card, so it was run under one that was guessed from the data; check that card.")
    if not scenes_share_place(job.dataset):
        notes.append(
            "The scenes lie in different places, so the file is not georeferenced; each keeps its tile's name."
        )
    if step := account.steps.size:
        notes.append(
            f"The model's level depends on the tile: neighbouring tiles differ by about {step:.2g} on the cells that "
            "they share. Blending smooths those steps but cannot put the level right; train without per-tile "
            "normalisation, such as instance norm, or batch norm on one tile."
        )
    tiled = not sampler.network.margin and any(np.greater(job.dataset.grid.whole[2:], sampler.card.shape))
    if tiled and isinstance(job.output.target, Categorical):
        notes.append("Classes cannot be blended, so the joins between the model's tiles may show.")
    if isinstance(job.output.target, Count) and account.cut_off > NOTABLE_SHARE * account.totals.sum():
        notes.append(
            f"Negative values that add up to {-account.cut_off / job.output.samples:,.4g} a sample were written as 0, "
            "since these are counts; if they are real, set the target's kind to continuous."
        )
    return notes
