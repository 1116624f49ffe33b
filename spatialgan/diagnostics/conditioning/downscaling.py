"""Where a coarse copy of the target is the condition: does the output average back to it, and add anything?"""

import numpy as np

from spatialgan.diagnostics.ensemble import TEXTURE, Band, Diagnostic
from spatialgan.diagnostics.findings import Chart, Finding, Series, Severity, Size, percent
from spatialgan.diagnostics.scores import skill_over
from spatialgan.stats.arithmetic import figures, ratio


def find_coarse_mismatch(band: Band) -> Finding | None:
    copy, evaluation, thresholds = band.fit.detail_of, band.evaluation, band.thresholds
    if copy is None or band.data.interpolation is None:
        return None
    given = copy.slope * evaluation.tiles.covariates[:, copy.covariate] + copy.intercept
    # The overall level is another diagnostic's business.
    fields = np.concatenate([band.data.observed_map[None], band.levelled(band.sample_maps)])
    squares = np.zeros((2, *evaluation.scored.shape))
    for at, place in enumerate(evaluation.places):
        off = fields[:, at] + (band.data.interpolation[at] - given[at])
        means, known = copy.means(off, evaluation.tiles.valid[at], place.tile.window)
        both = np.stack([np.square(means[1:]).mean(0), np.square(means[0])]) * (known == 1)
        squares[:, at] = copy.repeated(both, place.tile.window)
    sums = band.blocks.sums(*evaluation.flat(squares), 1.0)
    excess = band.blocks.jackknife(lambda made, seen, cells: ratio(made - seen, cells), sums)
    severity, _ = band.judge(excess, (thresholds.coarse_tolerance * band.fit.unit) ** 2, two_sided=False)
    made, seen = np.sqrt(sums[:2].sum(-1) / sums[2].sum())
    seen *= seen > 1e-4 * band.fit.unit  # less is only rounding, and would be printed as 3.77e-07
    name, units = band.fit.levels[copy.covariate].covariate.name, band.target.units or "units"
    return Finding(
        kind="coarse-mismatch",
        severity=severity,
        summary=f"Averaged over the cells of {name}, samples miss it by {figures(made)} {units}, and the data by "
        f"{figures(seen)}; the detail within those cells is {figures(band.fit.unit)} in size.",
        covariate=name,
        size=Size.of(
            excess,
            f"{units} more than the data misses it by",
            thresholds,
            lambda square: np.sqrt(np.maximum(square, 0)),
        ),
        picture=Chart(
            y_title=f"root mean square difference ({units})",
            labels=(f"from {name}",),
            generated=Series(name="generated", values=(made,)),
            reference=Series(name="observed", values=(seen,)),
        ),
    )


def find_no_skill(band: Band) -> Finding | None:
    if band.fit.detail_of is None:
        return None
    skill, own, theirs = skill_over(band, np.zeros(len(band.mean)))
    # A model that can add nothing but fitting noise is right, if the data holds nothing more to add.
    severity: Severity = band.judge(skill.scaled(-1), 5 * band.thresholds.least_skill, two_sided=False)[0]
    if severity != "fault" and skill.value < band.thresholds.least_skill:
        severity = "note"
    way = "lower" if skill.value > 0 else "higher"
    size = Size.of(
        skill.scaled(np.sign(skill.value) or 1), f"% {way} CRPS than interpolation", band.thresholds, percent
    )
    return Finding(
        kind="no-skill",
        severity=severity,
        summary=f"Its CRPS is {size.value:.0f}% {way} than that of bicubic "
        "interpolation with its own errors added as noise.",
        size=size,
        picture=Chart(
            y_title="CRPS",
            labels=("single cells",),
            generated=Series(name="generated", values=(own,)),
            reference=Series(name="interpolation", values=(theirs,)),
        ),
    )


COARSE_MISMATCH = Diagnostic(
    "coarse-mismatch",
    "Do the samples average back to the coarse input?",
    find_coarse_mismatch,
    cause="Likely nothing ties the output to the coarse cells, so the noise or the network moves their means.",
    remedy="End the generator with a layer that resets each coarse cell's mean to its input.",
    view="detail",
    explains=TEXTURE,
)
NO_SKILL = Diagnostic(
    "no-skill",
    "Does it do better than interpolation?",
    find_no_skill,
    cause="Likely the network spends itself on reproducing its input, or nothing that it is fed tells of the detail.",
    remedy="Let it predict only the difference from the interpolation, and feed it fine static covariates.",
    view="detail",
    held_out=True,
)
