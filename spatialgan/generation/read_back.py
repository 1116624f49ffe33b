"""Reading written samples and points back, all of them, to see that they keep their rules."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from spatialgan.data.dataset import Dataset
from spatialgan.data.samples import SavedSamples
from spatialgan.data.targets import Categorical
from spatialgan.diagnostics.findings import Finding, skipped
from spatialgan.diagnostics.novelty import count_novelty
from spatialgan.generation.totals import listed
from spatialgan.generation.zones import Zones
from spatialgan.models.sampler import Sampler
from spatialgan.records import Progress, Result

WINDOW_VALUES = 2**23
POINTS_AT_ONCE = 1_000_000
EVERYWHERE = "The whole grid"


class ZoneTotal(Result):
    """Sums for counts, and means for continuous values. The lowest and highest are over samples and scenes."""

    name: str
    known: float | None
    lowest: float
    mean: float
    highest: float


class Reading:
    """One pass over every cell of the file."""

    def __init__(self, saved: SavedSamples, dataset: Dataset, sampler: Sampler | None, zones: Zones | None) -> None:
        self.saved, self.dataset, self.sampler, self.zones = saved, dataset, sampler, zones
        self.classes = isinstance(dataset.described_target, Categorical) or bool(
            sampler and sampler.card.output.classes
        )
        count = 1 + (len(zones.names) if zones else 0)  # the first is for cells in no zone
        self.sums, self.cells = (
            np.zeros((len(dataset.scenes), saved.members, count)),
            np.zeros((len(dataset.scenes), count)),
        )
        self.counts: Counter[str] = Counter()
        self.novelty: Counter = Counter()
        self.area = 0.0

    def read(self, progress: Progress) -> None:
        side = max(1, int((WINDOW_VALUES / self.saved.members / self.saved.bands) ** 0.5) // 256) * 256
        places = [(window, scene) for scene in range(len(self.dataset.scenes)) for window in self.dataset.windows(side)]
        for done, (window, scene) in enumerate(places):
            progress(done / len(places), "Reading the file back")
            here, values = self.dataset.read(window, scene, with_target=False), self.saved.read(window, scene)
            written = np.isfinite(values)
            holds = (written if self.classes else written & (values != 0)).any((0, 1))
            self.counts.update(
                forbidden=int((here.forbidden & here.inside).sum()),
                trespassing=int((holds & here.forbidden).sum()),
                missing=int((here.allowed & ~written.all((0, 1))).sum()),
                outside=int((holds & ~here.inside).sum()),
            )
            zone = (self.zones.of_cells(window) + 1 if self.zones else np.zeros(holds.shape, int)).ravel()
            for sums, member in zip(self.sums[scene], np.nansum(values, 1, float), strict=True):
                sums += np.bincount(zone, member.ravel(), len(sums))
            self.cells[scene] += np.bincount(zone, here.allowed.ravel(), self.cells.shape[1]) * self.saved.bands
            if self.sampler:
                self.novelty += count_novelty(self.sampler.card, here, self.dataset.names)
                self.area += float(here.area[here.inside].sum(dtype=float))

    def totals(self, adds_up: bool, total: float | None) -> Iterator[ZoneTotal]:
        rows = [(EVERYWHERE, total, self.sums.sum(-1), self.cells.sum(-1))]
        for at, (name, known) in enumerate(
            zip(self.zones.names, self.zones.totals, strict=True) if self.zones else (), 1
        ):
            rows.append((name, known if np.isfinite(known) else None, self.sums[..., at], self.cells[:, at]))
        for name, known, sums, cells in () if self.classes else rows:
            values = sums if adds_up else sums[cells > 0] / cells[cells > 0, None]
            if values.size:
                yield ZoneTotal(name=name, known=known, lowest=values.min(), mean=values.mean(), highest=values.max())


def _rule(kind: str, broken: int, fault: str, sound: str) -> Finding:
    return Finding(kind=kind, severity="fault" if broken else "sound", summary=fault if broken else sound)


def rules_kept(counts: Counter[str], totals: tuple[ZoneTotal, ...]) -> Iterator[Finding]:
    forbidden, trespassing = counts["forbidden"], counts["trespassing"]
    if forbidden or trespassing:
        fault = f"{trespassing:,} forbidden cells hold something in at least one sample."
        yield _rule("forbidden", trespassing, fault, f"All {forbidden:,} forbidden cells are empty in every sample.")
    else:
        yield skipped("forbidden", "The data set forbids no cell.")
    fault = f"{counts['missing']:,} cells of the region have no value, and {counts['outside']:,} outside it have one."
    yield _rule(
        "coverage", counts["missing"] + counts["outside"], fault, "Every cell of the region has a value, and no other."
    )
    if known := [each for each in totals if each.known is not None]:
        missed = [
            each.name for each in known if not np.allclose([each.lowest, each.highest], each.known or 0, 1e-6, 0.5)
        ]
        sound = f"Every sample meets the {len(known):,} known total(s)."
        yield _rule("known totals", len(missed), f"Some sample misses the total of {listed(missed)}.", sound)


def _point_parts(path: Path) -> Iterator[pd.DataFrame]:
    if path.suffix.lower() == ".csv":
        yield from pd.read_csv(path, chunksize=POINTS_AT_ONCE, dtype={"scene": str}, keep_default_na=False)
        return
    import pyogrio
    import shapely

    for start in range(0, pyogrio.read_info(path)["features"], POINTS_AT_ONCE):
        about, _, shapes, fields = pyogrio.raw.read(path, skip_features=start, max_features=POINTS_AT_ONCE)
        x, y = shapely.get_coordinates(shapely.from_wkb(shapes)).T
        yield pd.DataFrame({"x": x, "y": y, **dict(zip(about["fields"], fields, strict=True))})


def points_kept(path: Path, reading: Reading) -> Finding:
    """Against the forbidden layer at its own resolution, and against the raster's total in each zone of each sample."""
    dataset, zones, wanted = reading.dataset, reading.zones, reading.sums
    counted, trespassing, scenes = np.zeros(wanted.shape), 0, {label: at for at, label in enumerate(dataset.scenes)}
    strays = 0
    # Only totals that are known bind the points to their zones.
    binding = np.isfinite(np.append(np.nan, zones.totals if zones else []))
    for part in _point_parts(path):
        for label, points in part.groupby("scene") if "scene" in part else [("", part)]:
            x, y, scene = points.x.to_numpy(), points.y.to_numpy(), scenes.get(label, 0)
            trespassing += int(dataset.forbidden_at(x, y, scene).sum())
            sample = points["sample"].to_numpy(int) - 1
            zone = zones.of_points(x, y) + 1 if zones and binding.any() else np.zeros(len(x), int)
            belongs = (sample >= 0) & (sample < wanted.shape[1])
            np.add.at(counted[scene], (sample[belongs], zone[belongs]), 1)
            strays += int((~belongs).sum())
    gaps = counted - wanted
    apart = strays + int(np.abs(gaps[..., binding]).sum() + np.abs(gaps[..., ~binding].sum(-1)).sum())
    where = ", zone by zone" * bool(binding.any())
    fault = (
        f"{trespassing:,} points stand on forbidden ground, and their number differs from the raster's by "
        f"{apart:,}{where}."
    )
    sound = (
        f"The {counted.sum():,.0f} points add up to the raster's totals{where}, and none stands on forbidden ground."
    )
    return _rule("points", trespassing + apart, fault, sound)
