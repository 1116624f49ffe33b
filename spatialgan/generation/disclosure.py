"""Two attacks on written samples: can the training cells be picked out, and do rare large cells come back?

Both ask how close the samples are to the observed value in place. Skill brings them close too, so each is judged
against cells that the model cannot have memorised.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special, stats

from spatialgan.data.dataset import Dataset
from spatialgan.data.samples import SavedSamples
from spatialgan.diagnostics.findings import Chart, Finding, Series, Size, judge, percent, skipped, worst_of
from spatialgan.diagnostics.held_out import Training, seen_cells
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.stats.arithmetic import ratio
from spatialgan.stats.resampling import Blocks, BlockSize

ATTACKS = ("membership", "large-cells")
MOST_VALUES = 40_000_000  # of the samples, in memory at once
VALUE_RANGES = 16
COMMON = 0.3  # a value that this share of the cells hold, as 0 often is, gives nothing away
BLOCKS, FEWEST_CELLS = 300, 50
LARGE_CELLS, LARGE_SHARE, FEWEST_LARGE = 60, 0.02, 5
LOOKALIKES, LEAST_CHANCE, RIDGE = 40, 0.005, 0.1
CLOSE, EXACT = 0.03, 0.001  # of a large cell's excess over its surroundings
TOPS = (LARGE_CELLS, 10, 3)  # the very largest are also counted apart, since a few would be lost among many
CAUSE = "Likely the model memorised its training data, or a covariate was made from the target."
REMEDY = "Do not publish this file. Stop training by a held-out score, and check where each covariate comes from."


@dataclass(frozen=True)
class Cells:
    """One band over the study's allowed cells."""

    dataset: Dataset
    where: np.ndarray  # on the mosaic
    band: int
    samples: np.ndarray  # (members, cells)
    seen: np.ndarray | None  # in training, if that is known
    thresholds: Thresholds

    @property
    def observed(self) -> np.ndarray:
        return self.dataset.study.mosaic.target[self.band][self.where]


def disclosure_findings(
    saved: SavedSamples, dataset: Dataset, training: Training | None, thresholds: Thresholds
) -> list[Finding]:
    if not dataset.target or saved.bands != len(dataset.bands):
        reason = "The data set has no target like the samples', so there is nothing to test them against."
        return [skipped(kind, reason) for kind in ATTACKS]
    bands = list(_bands(saved, dataset, training, thresholds))
    named = [{"band": name} if len(bands) > 1 else {} for name in dataset.bands]
    findings = [
        worst_of([attack(cells).model_copy(update=name) for cells, name in zip(bands, named, strict=True)])
        for attack in (membership, large_cells)
    ]
    return [each.model_copy(update={"cause": CAUSE, "remedy": REMEDY}) if each.is_fault else each for each in findings]


def _places(dataset: Dataset, where: np.ndarray) -> np.ndarray:
    study = dataset.study
    return np.stack([study.scenes[where], study.rows[where], study.columns[where]])


def _bands(saved: SavedSamples, dataset: Dataset, training: Training | None, thresholds: Thresholds) -> Iterator[Cells]:
    mosaic = dataset.study.mosaic
    members = min(saved.members, max(1, MOST_VALUES // mosaic.target.size))
    samples = np.full((members, *mosaic.target.shape), np.nan, np.float32)
    for panel in dataset.study.panels:
        for square in panel.window.squares(256):
            part = square.overlap(panel.window) or square
            samples[..., *panel.place.slices][..., *part.within(panel.window)] = saved.read(part, panel.scene)[:members]
    where = mosaic.allowed & np.isfinite(samples).all((0, 1))
    seen = seen_cells(dataset, training, *_places(dataset, where)) if training else None
    for band in range(saved.bands):
        yield Cells(dataset, where, band, samples[:, band][:, where], seen, thresholds)


def membership(cells: Cells) -> Finding:
    """The chance that a training cell is matched better than a held-out cell of about the same value."""
    if cells.seen is None:
        return skipped("membership", "It is not known which cells the model saw; give its card a training_region.")
    observed, thresholds, target = cells.observed, cells.thresholds, cells.dataset.target
    assert target
    values, which, counts = np.unique(observed, return_inverse=True, return_counts=True)
    telling = (counts[which] < COMMON * len(observed)) | (not target.ordered)
    observed, samples, seen = observed[telling], cells.samples[:, telling], cells.seen[telling]
    if min(seen.sum(), (~seen).sum()) < FEWEST_CELLS:
        side = "held out" if seen.sum() > (~seen).sum() else "used in training"
        return skipped("membership", f"Too few of this data set's cells were {side} to compare the two kinds.")
    if target.ordered:
        misses = np.abs(samples - observed)
        groups = np.searchsorted(np.quantile(observed, np.linspace(0, 1, VALUE_RANGES + 1)[1:-1]), observed)
    else:
        misses, groups = samples != observed, np.searchsorted(values, observed)
    # The mean miss finds a model that always comes close, and the least one a model that copies in some samples.
    matches = np.empty((2, len(observed)))
    for group in (groups == each for each in np.unique(groups)):
        ranks = stats.rankdata([misses[:, group].mean(0), misses[:, group].min(0)], axis=1)
        matches[:, group] = 1 - (ranks - 0.5) / group.sum()
    blocks = _blocks(_places(cells.dataset, cells.where)[:, telling])
    sums = blocks.sums(
        matches * seen, np.broadcast_to(seen, matches.shape), matches * ~seen, np.broadcast_to(~seen, matches.shape)
    )
    lead = blocks.jackknife(lambda inside, trained, outside, held: ratio(inside, trained) - ratio(outside, held), sums)
    severity, worst = judge(lead, thresholds.membership_tolerance, thresholds, two_sided=False)
    size = Size.of(
        lead[worst], "% of pairs, where 50 is chance", thresholds, lambda value: percent(0.5 + value).clip(0, 100)
    )
    told = {"fault": "can", "note": "can just", "undecided": "can perhaps"}.get(severity, "cannot")
    return Finding(
        kind="membership",
        severity=severity,
        summary=f"Training cells {told} be told from held-out ones by how well the samples match them. Of two cells "
        f"of like value, the training cell is the better matched in {size.value:.0f}% of pairs.",
        size=size,
        picture=_chart("% of pairs", "training cell matched better", size, 50),
    )


def _blocks(places: np.ndarray) -> Blocks:
    """Runs of scenes in a long stack, and otherwise squares."""
    scenes = len(np.unique(places[0]))
    if scenes >= 16:
        size = BlockSize(int(places[1:].max()) + 1, max(1, (int(places[0].max()) + 1) // 50))
    else:
        size = BlockSize(8, int(places[0].max()) + 1)
        while len(np.unique(size.keys(places))) > BLOCKS:
            size = size._replace(side=2 * size.side)
    return Blocks.of(size.keys(places), np.ones(places.shape[1]))


class Returns(NamedTuple):
    """One way of counting the large cells that come back."""

    back: int
    of: int
    chance: float  # for one cell, with no memory
    surprise: float  # the p-value
    exact: bool
    in_one_sample: bool


def large_cells(cells: Cells) -> Finding:
    """Whether cells that stand far above their surroundings are in the samples, in place and at about their size."""
    target, thresholds = cells.dataset.target, cells.thresholds
    if not (target and target.ordered):
        return skipped("large-cells", "Classes have no size.")
    observed, excess = cells.observed, _excess(cells)
    exposed = np.ones(len(observed), bool) if cells.seen is None else cells.seen
    least = max(0, np.quantile(excess, 1 - LARGE_SHARE))

    def largest(among: np.ndarray) -> np.ndarray:
        candidates = np.flatnonzero(among & (excess > least))
        return candidates[np.argsort(-excess[candidates])[:LARGE_CELLS]]

    def misses(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return np.abs(values - observed[wanted]) / excess[wanted]

    large, held_out = largest(exposed), largest(~exposed)
    if len(large) < FEWEST_LARGE:
        return skipped("large-cells", "Too few cells that the model saw stand out from their surroundings.")
    controlled = len(held_out) >= FEWEST_LARGE
    alike = np.stack([_stand_ins(cells, at) for at in large], 1)
    gaps = (
        misses(cells.samples[:, large], large),
        misses(alike, large[:, None, None]),
        misses(cells.samples[:, held_out], held_out),
    )
    ways = list(product(TOPS, (thresholds.spike_closeness, CLOSE, EXACT), (False, True)[: len(cells.samples)]))
    counts = [_returns(*gaps, *way) for way in ways]
    clear = [
        each
        for each in counts
        if each.surprise * len(ways) < thresholds.check_alpha and each.back > 2 * each.chance * each.of
    ]
    beyond_skill = [each for each in clear if controlled or target.adds_up or each.exact]
    shown = min(beyond_skill or clear, key=lambda each: each.surprise, default=counts[0])
    summary = (
        f"{shown.back} of the {shown.of} cells that stand out most from their surroundings come back in place"
        f"{' and almost exactly' * shown.exact}, in {'one' if shown.in_one_sample else 'half or more'} of the samples. "
        f"Chance and skill would bring back about {shown.chance * shown.of:.1f}."
    )
    low, high = percent(stats.binomtest(shown.back, shown.of).proportion_ci(thresholds.interval))
    size = Size(value=100 * shown.back / shown.of, low=low, high=high, unit="% of those cells")
    in_doubt = bool(clear and not beyond_skill)
    return Finding(
        kind="large-cells",
        severity="fault" if beyond_skill else "undecided" if in_doubt else "sound",
        summary=summary + " With no held-out cells, memory cannot be told from skill." * in_doubt,
        size=size,
        picture=_chart("% of the large cells", "come back", size, 100 * shown.chance),
    )


def _excess(cells: Cells) -> np.ndarray:
    """How far each cell lies above the mean of the 24 around it."""
    values = np.where(cells.where, cells.dataset.study.mosaic.target[cells.band], 0)
    around, weight = (ndimage.uniform_filter(each, 5)[cells.where] for each in (values, cells.where.astype(np.float32)))
    return cells.observed - ratio(25 * around - cells.observed, (25 * weight - 1).round())


def _returns(
    own: np.ndarray, alike: np.ndarray, held_out: np.ndarray, top: int, closeness: float, in_one_sample: bool
) -> Returns:
    """From misses as shares of the excess, each (members, cells, ...) with the largest cell first."""

    def hits(misses: np.ndarray, within: float = closeness) -> np.ndarray:
        return misses < within if in_one_sample else (misses < within).mean(0, keepdims=True) >= 0.5

    mine = hits(own[:, :top])
    back, count = int(mine.sum(1).max()), mine.shape[1]
    chance = max(LEAST_CHANCE, float(hits(alike[:, :top]).mean((0, 3)).max(1).mean()))
    if closeness <= CLOSE:
        # Skill alone hits the mark no more often than its near misses suggest.
        chance = max(chance, float((hits(own, 10 * closeness) & ~hits(own)).mean()) / 4)
    surprise = special.bdtrc(back - 1, count, chance) if back else 1.0
    if held_out.shape[1] >= FEWEST_LARGE:
        for control in (hits(held_out), hits(held_out[:, : max(top, FEWEST_LARGE)])):
            again = round(control.sum(1).mean())
            chance = max(chance, float(control.mean()))
            # Held-out cells are few, so they clear a model only by coming back themselves.
            if again > 1:
                table = [[back, count - back], [again, control.shape[1] - again]]
                surprise = max(surprise, stats.fisher_exact(table, alternative="greater").pvalue)
    return Returns(back, count, chance, surprise * len(mine), closeness == EXACT, in_one_sample)


def _stand_ins(cells: Cells, at: int) -> np.ndarray:
    """(members, 3, cells): what a model with no memory might put in a cell, from the cells with like covariates.

    A large cell is often more extreme than all of those. So their samples are given as they are, and also carried
    along their trend with the covariates, on a linear and on a log scale.
    """
    others = np.arange(0, cells.samples.shape[1], cells.samples.shape[1] // 50_000 + 1)
    flat, slopes = np.flatnonzero(cells.where), []
    distance = 1e-6 * np.random.default_rng(at).random(len(others)) + np.where(others == at, np.inf, 0)
    for covariate, values in zip(cells.dataset.covariates, cells.dataset.study.mosaic.covariates, strict=True):
        gaps = values.ravel()[flat[others]] - values.ravel()[flat[at]]
        gaps = 2.0 * (gaps != 0) if covariate.categorical else gaps / (gaps.std() or 1)
        distance += np.square(gaps)
        slopes += [gaps] * (not covariate.categorical)
    nearest = np.argsort(distance)[:LOOKALIKES]
    samples = cells.samples[:, others[nearest]].astype(float)
    away = np.reshape(slopes, (-1, len(others)))[:, nearest].T
    spread = away - away.mean(0)
    # The ridge keeps a covariate that hardly varies among them from throwing the trend far off.
    trend = away @ np.linalg.solve(spread.T @ spread + RIDGE * np.eye(away.shape[1]), spread.T)
    logs = np.log1p(samples.clip(0))
    carried = np.expm1((logs - trend @ logs.mean(0)).clip(max=50))
    return np.stack([samples, samples - trend @ samples.mean(0), carried], 1)


def _chart(y_title: str, label: str, size: Size, chance: float) -> Chart:
    made = Series(name="this file", values=(size.value,), low=(size.low,), high=(size.high,))
    expected = Series(name="with no memory", values=(chance,))
    return Chart(y_title=y_title, labels=(label,), generated=made, reference=expected)
