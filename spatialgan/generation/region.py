"""Generating over a data set's whole grid."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import rasterio
import rasterio.windows

from spatialgan import limits
from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.data.windows import Window
from spatialgan.diagnostics.novelty import describe_novelty
from spatialgan.errors import DataError, OutputError
from spatialgan.generation.geotiff import create_raster, require_whole, write_window
from spatialgan.generation.sampling import Generated, WindowJob, rescaled, square_side
from spatialgan.models.loading import CardLike, ModelLike, load_model
from spatialgan.models.native import NativeNetwork
from spatialgan.models.sampler import Sampler
from spatialgan.records import Progress, Result, no_progress
from spatialgan.storage import replacing, require_new
from spatialgan.workflows.executor import Workers

WINDOW_VALUES = 2**22
VALUES_WORTH_WORKERS = 120_000_000  # cells times input channels, with each sample counting as two more


class Generation(Result):
    path: str
    points: str | None
    bands: tuple[str, ...]
    totals: tuple[float, ...]  # by sample
    notes: tuple[str, ...]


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
    card: CardLike | None = None,
    factory: str | None = None,
    overwrite: bool = False,
    window: int | None = None,
    workers: Workers = Workers(),
    progress: Progress = no_progress,
) -> Generation:
    """Write a GeoTIFF with a band per sample or, given `quantiles`, with their mean and those quantiles."""
    out, points = Path(out), Path(points) if points else None
    _require_possible(out, points, samples, quantiles, total, overwrite)
    data, generator = load_dataset(dataset), load_model(model, card, factory)
    generator.require_fit(data)
    attributes, whole_numbers, most = _output_of(generator, data)
    if points and not whole_numbers and total is None:
        raise OutputError("This model gives fractions, so points need a total to be rounded to; pass --total.")
    whole_numbers = whole_numbers or bool(points)
    dtype = (
        "float32"
        if quantiles is not None or not whole_numbers
        else "int16"
        if most < 2**15 and total is None
        else "int32"
    )
    job = WindowJob(
        generator, data, samples, seed, whole_numbers, dtype, None if quantiles is None else tuple(quantiles)
    )
    kinds = (
        [f"sample {number + 1}" for number in range(samples)]
        if quantiles is None
        else ["mean", *(f"quantile {each:g}" for each in quantiles)]
    )
    names = tuple(f"{kind}: {name}" if len(attributes) > 1 else kind for kind in kinds for name in attributes)

    side = square_side(generator)
    wanted = window or min(1024, int((WINDOW_VALUES / len(names)) ** 0.5))
    windows = list(data.windows(max(1, wanted // side) * side))
    if workers == Workers() and (
        data.grid.cells * (generator.card.channels + 2 * samples) < VALUES_WORTH_WORKERS
        or not (isinstance(generator.network, NativeNetwork) or generator.path)
    ):
        workers = Workers(1)
    task = job.window if workers == Workers(1) else job.portable(factory).window

    def run(jobs: list[tuple], doing: str) -> Iterator[Generated]:
        for index, result in workers.run(task, jobs, ordered=True):
            progress((index + 1) / len(jobs), doing)
            yield result

    shares: list[dict[Window, np.ndarray] | None] = [None] * len(windows)
    if total is not None:
        shares = list(
            _shares(
                [result.sums for result in run([(each, None, False) for each in windows], "Adding up")],
                total,
                whole_numbers,
            )
        )
    novelty: Counter[tuple[int, float | None]] = Counter()
    area, totals = 0.0, np.zeros(samples)
    with ExitStack() as files:
        raster_path = files.enter_context(replacing(out))
        points_path = files.enter_context(replacing(points)) if points else None
        with rasterio.Env(GDAL_CACHEMAX=128 * 2**20), create_raster(raster_path, data, names, dtype) as raster:
            for place, result in zip(windows, run(list(zip(windows, shares, strict=True)), "Generating"), strict=True):
                novelty += result.novelty
                area += result.area
                totals += sum(result.sums.values())
                if result.bands is not None:
                    write_window(raster, data, place, result.bands)
                if result.bands is not None and points_path:
                    from spatialgan.generation.points import append_points, scatter

                    append_points(scatter(result.bands, place, data.grid, attributes, seed), points_path, data.grid)
        if not area:
            raise DataError("No cell of the region has data in every covariate; check that the files overlap.")
        require_whole(raster_path, out)
    notes = describe_novelty(generator.card, data, novelty, area, exact=True)
    totals = totals if total is None else np.full(samples, round(total) if whole_numbers else total)
    return Generation(
        path=str(out), points=str(points) if points else None, bands=names, totals=tuple(totals), notes=tuple(notes)
    )


def _require_possible(
    out: Path,
    points: Path | None,
    samples: int,
    quantiles: Sequence[float] | None,
    total: float | None,
    overwrite: bool,
) -> None:
    if out.suffix.lower() not in (".tif", ".tiff"):
        raise OutputError(f"The output is a GeoTIFF, so its name must end in .tif, unlike {out.name}.")
    if points and points.suffix.lower() not in (".csv", ".gpkg"):
        raise OutputError(f"Points are written as .csv or .gpkg, and {points.name} is neither.")
    if not 1 <= samples <= limits.SAMPLES:
        raise OutputError(f"The number of samples must be from 1 to {limits.SAMPLES}, not {samples}.")
    if quantiles is not None and (points or samples < 2 or not all(0 <= each <= 1 for each in quantiles)):
        raise OutputError("A summary needs several samples and quantiles from 0 to 1, and has no points.")
    if total is not None and not 0 < total < 2**31:
        raise OutputError(f"The total must be above 0 and below 2,147,483,648, not {total:g}.")
    for path in filter(None, (out, points)):
        require_new(path, overwrite)


def _output_of(generator: Sampler, dataset: Dataset) -> tuple[tuple[str, ...], bool, float]:
    """The attributes' names, whether values are whole, and the largest that is possible."""
    if generator.record and isinstance(generator.network, NativeNetwork):
        architecture = generator.network.architecture
        return generator.record.bands, architecture.whole_numbers, max(architecture.most)
    tile = dataset.showcase(max(generator.card.shape))._replace(
        height=generator.card.shape[0], width=generator.card.shape[1]
    )
    bands = generator.rates(dataset.read(tile).tiles([tile._replace(row=0, column=0)]), dataset.names, 0).shape[2]
    names = dataset.bands if len(dataset.bands) == bands else tuple(f"band {band + 1}" for band in range(bands))
    return names, generator.card.output.kind == "rate", np.inf


def _shares(
    sums: list[dict[Window, np.ndarray]], total: float, whole_numbers: bool
) -> Iterator[dict[Window, np.ndarray]]:
    """Each square's part of the total, dealt out in one order whatever the windows are."""
    squares = dict(sorted((square, amounts) for of_window in sums for square, amounts in of_window.items()))
    amounts = np.array(list(squares.values())).T
    if not amounts.size or not amounts.sum(1).all():
        raise OutputError("A sample is empty, so it cannot be scaled to a total.")
    parts = dict(zip(squares, rescaled(amounts, np.full(len(amounts), total), whole_numbers).T, strict=True))
    return ({square: parts[square] for square in of_window} for of_window in sums)
