"""The grain of the samples: their clumps, periodic patterns, and how their bands go together."""

import numpy as np
from scipy import ndimage, special

from spatialgan.data.windows import block_sum
from spatialgan.diagnostics.ensemble import TEXTURE, Band, Diagnostic, Ensemble
from spatialgan.diagnostics.findings import Chart, Finding, Image, Size, against, judge, percent, severity_of, skipped
from spatialgan.stats.arithmetic import ratio
from spatialgan.stats.spectra import detail, frequencies, periodogram

SIDES = (1, 2, 4, 8)
LONGEST_PERIOD = 16
MOST_BANDS = 8


def _power_by_scale(band: Band, sides: list[int]) -> np.ndarray:
    """(generated and observed, sides, blocks): the variation between squares, within squares twice their side."""
    evaluation, powers = band.evaluation, []
    sums, cells = evaluation.as_map(band.anomalies), evaluation.scored.astype(np.float32)
    for side in sides:
        finer = block_sum(np.square(sums) / cells.clip(1), 2)
        sums, cells, squares = block_sum(sums, 2), block_sum(cells, 2), evaluation.squares(2 * side)
        power = (finer - np.square(sums) / cells.clip(1))[:, squares.used]
        powers.append(squares.blocks.sums(power[1:].mean(0), power[0]))
    return np.stack(powers, 1)


def find_wrong_clustering(band: Band) -> Finding:
    thresholds, grid = band.thresholds, band.ensemble.dataset.grid
    sides = [side for side in SIDES if 2 * side <= min(band.evaluation.scored.shape[1:])]
    sums = _power_by_scale(band, sides)
    if not (sums.sum(-1) > 0).all():
        return skipped("clustering", "There is too little variation between neighbouring cells to compare.")

    def profile(power: np.ndarray) -> np.ndarray:
        """Log amplitude by scale. The overall amount of variation is calibration's business."""
        logs = np.log(power.clip(1e-30)) / 2
        return logs - logs.mean(0)

    off = band.blocks.jackknife(lambda made, seen: profile(made) - profile(seen), sums)
    severity, worst = band.judge(off, np.log1p(thresholds.clustering_tolerance))
    labels = tuple(grid.length(side) for side in sides)
    size = Size.of(off[worst], f"times the data's share of variation at {labels[worst]}", thresholds, np.exp)
    grain = "too clumped" if np.polyfit(np.arange(len(sides)), off.value, 1)[0] > 0 else "too speckled"
    return Finding(
        kind="clustering",
        severity=severity,
        summary=f"The samples are {grain}. " * (severity in ("fault", "note"))
        + f"For their overall variation, they vary {size.value:.2f} times as much as the data at {labels[worst]}.",
        size=size,
        picture=Chart(
            x_title="scale",
            y_title="relative variation beyond the covariates",
            labels=labels,
            logarithmic=True,
            **against(profile(sums[0].sum(-1)), profile(sums[1].sum(-1)), off, thresholds, np.exp),
        ),
    )


def _background(power: np.ndarray) -> np.ndarray:
    """Edges leave ridges along both axes of a spectrum, and a peak must stand above those too."""
    steps = (-4, -3, -2, 2, 3, 4)
    return np.maximum(*(np.median([np.roll(power, step, axis) for step in steps], 0) for axis in (-2, -1)))


def find_checkerboard(band: Band) -> Finding:
    evaluation, data, thresholds = band.evaluation, band.data, band.thresholds
    weights = evaluation.as_map((data.yardstick * data.typical) ** -0.5).astype(np.float32)
    # What a pattern of the local mean's own size would give each tile.
    full = np.square((weights * evaluation.as_map(data.yardstick)).mean((1, 2)))
    expected = data.expected_map

    def power(maps: np.ndarray) -> np.ndarray:
        return periodogram((maps - expected) * weights)

    made = power(band.levelled(band.rate_maps[:4])).mean(0) / full.mean()
    seen = evaluation.kept(("periodogram", band.fit), lambda: power(data.observed_map).mean(0) / full.mean())
    mean, cycles = made.mean(0), frequencies(made.shape)
    background, tiles = _background(mean), full.sum() ** 2 / np.square(full).sum()
    if band.ensemble.dataset.times or any(covariate.static for covariate in band.ensemble.dataset.covariates):
        # What is fixed to the map comes back in every scene, chance peaks and all.
        tiles = min(tiles, len({place.tile.window for place in evaluation.places}))
    chance = special.gammainccinv(tiles, thresholds.check_alpha / mean.size) / tiles
    peaks = (mean > 1.3 * chance * background) & (np.abs(cycles).max(0) >= 1 / LONGEST_PERIOD)
    peaks &= mean - background > 4 * (seen - _background(seen))  # a coarse covariate leaves its own lattice in both
    # A pattern is a spike. The flank of a broad crest, such as downscaling leaves, also stands above its background.
    spikes = peaks & (mean == ndimage.maximum_filter(mean, 3, mode="wrap"))
    peaks &= ndimage.maximum_filter(spikes, 5, mode="wrap")
    size = Size.of_mean(
        (made - background)[:, peaks].sum(1),
        "% of the local mean or spread",
        thresholds,
        lambda square: percent(np.sqrt(np.maximum(square, 0))),
    )
    # On a smooth field even a faint pattern is the most striking thing in it.
    grain = np.sqrt(
        np.square(evaluation.flat(detail((data.observed_map - expected) * weights, evaluation.scored, 1.0))).mean()
    )
    severity = severity_of(
        bool(peaks.any()), size.value / 100, min(thresholds.checkerboard_tolerance, grain / 2), thresholds
    )
    if severity == "sound":
        return Finding(
            kind="checkerboard", severity="sound", summary="The output has no periodic pattern of its own.", size=size
        )
    down, across = np.abs(cycles[:, *np.unravel_index(((mean - background) * peaks).argmax(), mean.shape)])
    periods = [f"every {1 / each:.3g} {way}" for each, way in ((down, "rows"), (across, "columns")) if each]
    stride = len(mean) // 128 + 1
    above = np.fft.fftshift(np.log10(ratio(mean, background).clip(0.1)))
    return Finding(
        kind="checkerboard",
        severity=severity,
        summary=f"The output has a pattern that repeats {' and '.join(periods)}, {size.value:.2g}% in size, "
        "which the data lacks.",
        size=size,
        picture=Image(
            title="The output's spectrum, where each bright spot is a periodic pattern",
            unit="log10 of the power over that around it",
            cells=Image.rounded(np.log10(block_sum(10**above, stride) / stride**2)),
            x_title="frequency across",
            y_title="frequency down",
        ),
        repair=size.value**2 / 1e4 * float(band.blocks.mean(data.precision * data.yardstick**2)),
    )


def find_wrong_correlation(ensemble: Ensemble) -> Finding | None:
    bands, thresholds = ensemble.bands_of("detail")[:MOST_BANDS], ensemble.thresholds
    if len(bands) < 2 or not bands[0].target.ordered:
        return skipped("correlation", "The target has only one band.")
    first, second = np.triu_indices(len(bands), 1)
    pairs: list[tuple[int, int]] = [
        *zip(first.tolist(), second.tolist(), strict=True),
        *((at, at) for at in range(len(bands))),
    ]
    blocks = ensemble.evaluation.blocks
    products = (bands[one].anomalies * bands[other].anomalies for one, other in pairs)
    sums = np.stack([blocks.sums(each[1:].mean(0), each[0]) for each in products], 1)

    def correlations(moments: np.ndarray) -> np.ndarray:
        spreads = np.sqrt(moments[len(first) :].clip(0))
        return ratio(moments[: len(first)], spreads[first] * spreads[second])

    off = blocks.jackknife(lambda made, seen: correlations(made) - correlations(seen), sums)
    severity, worst = judge(off, thresholds.correlation_tolerance, thresholds)
    generated, observed = (correlations(each.sum(-1)) for each in sums)
    labels = tuple(f"{bands[one].fit.name} and {bands[other].fit.name}" for one, other in pairs[: len(first)])
    return Finding(
        kind="correlation",
        severity=severity,
        summary=f"Beyond the covariates, {labels[worst]} correlate at {generated[worst]:z.2f}, against "
        f"{observed[worst]:z.2f} in the data.",
        size=Size.of(off[worst], "more correlation than in the data", thresholds),
        picture=Chart(y_title="correlation", labels=labels, **against(generated, observed, off, thresholds)),
    )


CLUSTERING = Diagnostic(
    "clustering",
    "Do the samples clump as the data does?",
    find_wrong_clustering,
    cause="Likely the noise enters at one scale only, or the discriminator sees too small a patch to judge clumps.",
    remedy="Feed noise fields at several scales, and add a CRPS loss on sums over squares of 4 and 16 cells.",
    view="detail",
    explains=TEXTURE,
)
CHECKERBOARD = Diagnostic(
    "checkerboard",
    "Is the output free of periodic patterns?",
    find_checkerboard,
    cause="Likely a transposed convolution or a pixel shuffle weighs neighbouring cells unevenly.",
    remedy="Upsample by resizing, followed by an ordinary convolution.",
    explains=(*TEXTURE, "tile-edges", "coarse-mismatch"),
)
CORRELATION = Diagnostic(
    "correlation",
    "Do the bands go together as the data's do?",
    find_wrong_correlation,
    cause="Likely the bands get their noise apart, or the discriminator judges them one at a time.",
    remedy="Generate all bands from the same noise, and show them to the discriminator together.",
    view=None,
    explains=("distinguishable",),
)
