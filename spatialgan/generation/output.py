"""What a model makes on a data set, and how it is stored."""

from dataclasses import dataclass, replace

import numpy as np

from spatialgan.data.dataset import Dataset
from spatialgan.data.targets import Categorical, Continuous, Count, Target
from spatialgan.data.windows import Window
from spatialgan.errors import ModelError
from spatialgan.models.architecture import Architecture
from spatialgan.models.encoding import decode
from spatialgan.models.native import NativeNetwork
from spatialgan.models.sampler import Sampler


@dataclass(frozen=True)
class Output:
    target: Target
    whole_numbers: bool
    largest: float = np.inf  # in size
    noisy: bool = True  # whether two draws differ, before any Poisson draw
    samples: int = 1
    quantiles: tuple[float, ...] | None = None  # if given, the members are the samples' mean and these

    @property
    def members(self) -> list[str]:
        if self.quantiles is None:
            return [f"sample {number + 1}" for number in range(self.samples)]
        return ["mean", *(f"quantile {each:g}" for each in self.quantiles)]

    @property
    def dtype(self) -> str:
        if self.quantiles is not None or not self.whole_numbers:
            return "float32"
        return "int16" if self.largest < 2**15 else "int32"

    @property
    def nodata(self) -> float:
        """A value that no cell can have."""
        if isinstance(self.target, Count):
            return -1
        return np.nan if self.dtype == "float32" else int(np.iinfo(self.dtype).min)

    def layer_names(self, scenes: tuple[str, ...]) -> tuple[str, ...]:
        """Member by member, then scene by scene, then band by band."""
        names = self.members
        for parts in (scenes, self.target.bands):
            names = [f"{name}: {part}" for name in names for part in parts] if len(parts) > 1 else names
        return tuple(names)


def output_of(sampler: Sampler, dataset: Dataset, amounts: bool) -> Output:
    """With `amounts`, the user has asked for points or totals, which settles the kind where nothing else does."""
    spec, observed = sampler.card.output, dataset.target
    if sampler.record and isinstance(sampler.network, NativeNetwork):
        architecture, bands = sampler.network.architecture, sampler.record.bands
        if isinstance(architecture, Architecture):
            return Output(Count(bands), architecture.whole_numbers, max(architecture.most))
        if architecture.bands:
            return Output(Continuous(bands, architecture.units), False)
        legend = dict(zip(spec.classes, architecture.labels, strict=False))
        return Output(Categorical(bands, legend=legend), True, max(map(abs, spec.classes)))
    raw = _trial_draws(sampler, dataset)
    draws = decode(spec, raw)
    # A blank tile, such as a dry day, shows nothing about the noise.
    count, noisy = draws.shape[1], bool(np.ptp(raw, 0).any() or not np.ptp(raw, (2, 3)).all())
    bands = dataset.bands if len(dataset.bands) == count else tuple(f"band {band + 1}" for band in range(count))
    if spec.classes:
        labels = observed.legend if isinstance(observed, Categorical) else {}
        legend = {code: labels.get(code, f"class {code}") for code in spec.classes}
        return Output(Categorical(bands, legend=legend), True, max(map(abs, legend)), noisy)
    if isinstance(observed, Categorical):
        if count > 1 or (draws != draws.round()).any():
            raise ModelError(
                "The target is classes, but the model gives no class codes; list them in its card, under [output]."
            )
        return Output(observed, True, noisy=noisy)
    if spec.kind == "rate" or (amounts and not observed):
        return Output(Count(bands, observed.units if observed else None), spec.kind == "rate", noisy=noisy)
    return Output(replace(observed, bands=bands) if observed else Continuous(bands), False, noisy=noisy)


def _trial_draws(sampler: Sampler, dataset: Dataset) -> np.ndarray:
    """(2, channels, rows, columns) of raw output, on a tile in which much happens."""
    mosaic, (height, width) = dataset.study.mosaic, sampler.card.shape
    row, column = divmod(int(np.argmax(mosaic.inside * (1 + np.abs(mosaic.total)))), mosaic.inside.shape[1])
    tile = Window(row - row % height, column - column % width, height, width)
    return sampler.raw(mosaic.tiles([tile]), dataset.names, 0, draws=2)[:, 0]
