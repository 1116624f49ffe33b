"""All the diagnostics, and which of their faults is the root cause."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spatialgan.diagnostics.conditioning.blur import BLURRED
from spatialgan.diagnostics.conditioning.downscaling import COARSE_MISMATCH, NO_SKILL
from spatialgan.diagnostics.conditioning.forbidden import FORBIDDEN
from spatialgan.diagnostics.conditioning.missed import MISSED_EFFECT
from spatialgan.diagnostics.conditioning.out_of_range import OUT_OF_RANGE
from spatialgan.diagnostics.conditioning.shape import Conditioning, measure_conditioning, run_sweeps, shape_findings
from spatialgan.diagnostics.conditioning.shift import SHIFTED
from spatialgan.diagnostics.conditioning.tiling import NODATA_EDGES, TILE_EDGES, TILE_NORMALISED
from spatialgan.diagnostics.diversity.calibration import CALIBRATION
from spatialgan.diagnostics.diversity.copying import COPYING
from spatialgan.diagnostics.diversity.modes import FEW_MODES
from spatialgan.diagnostics.ensemble import PLACEMENT, TEXTURE, Diagnostic, Ensemble
from spatialgan.diagnostics.findings import SEVERITIES, Finding, not_run, skipped, worst_of
from spatialgan.diagnostics.realism.classifier import DISTINGUISHABLE
from spatialgan.diagnostics.realism.histogram import HISTOGRAM
from spatialgan.diagnostics.realism.level import BLANK, TOTAL
from spatialgan.diagnostics.realism.texture import CHECKERBOARD, CLUSTERING, CORRELATION
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.diagnostics.verdicts import CONDITION_FAULTS
from spatialgan.records import Progress, no_progress, part_of
from spatialgan.stats.arithmetic import ratio

# Causes come before their consequences. A bare name is a kind that the shape or the data-path search gives.
SUITE: tuple[Diagnostic | str, ...] = (
    OUT_OF_RANGE,
    "data-path",
    BLANK,
    COPYING,
    SHIFTED,
    NODATA_EDGES,
    TILE_NORMALISED,
    BLURRED,
    *CONDITION_FAULTS,
    "collapsed",
    FEW_MODES,
    CHECKERBOARD,
    TILE_EDGES,
    HISTOGRAM,
    MISSED_EFFECT,
    FORBIDDEN,
    TOTAL,
    COARSE_MISMATCH,
    CALIBRATION,
    CORRELATION,
    CLUSTERING,
    NO_SKILL,
    DISTINGUISHABLE,
)
DIAGNOSTICS = {each.kind: each for each in SUITE if isinstance(each, Diagnostic)}
KINDS = [each if isinstance(each, str) else each.kind for each in SUITE]
EXPLAINS: dict[str, Sequence[str]] = {
    **dict.fromkeys(CONDITION_FAULTS, (*PLACEMENT, "collapsed")),
    "collapsed": (*TEXTURE, "few-modes", "missed-effect"),
    **{kind: each.explains for kind, each in DIAGNOSTICS.items()},
}
CHECKS = ("forbidden", "total", "histogram", "clustering", "correlation", "calibration", "copying")
LACKING = {
    "observations": "There is no target to compare with.",
    "members": "It takes several members, and these samples have one.",
    "sampler": "It takes the model and its card, and these are saved samples.",
}


@dataclass(frozen=True)
class Assessment:
    conditioning: Conditioning
    findings: list[Finding]  # every diagnostic's, also where it found nothing
    scored: Ensemble  # over the held-out cells, if there are enough of them

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.is_fault]


def _held_out(ensemble: Ensemble) -> Ensemble:
    """Where a few cells hold most of the target, resampling cannot show what a missing one would have changed."""
    unseen, thresholds = ensemble.evaluation.unseen, ensemble.thresholds
    if unseen is None or unseen.blocks.count < thresholds.held_out_blocks:
        return ensemble
    amounts = [np.abs(band.observed - band.fit.target.origin(band.mean)) for band in unseen.bands[:1]]
    is_enough = all(ratio(each.sum() ** 2, each @ each) >= thresholds.held_out_cells for each in amounts)
    return ensemble.over(unseen) if is_enough else ensemble


def ask(diagnostic: Diagnostic, ensemble: Ensemble) -> list[Finding]:
    """A fault or note for each band that has one, or else the one answer nearest to that."""
    has = {"observations": bool(ensemble.bands), "members": ensemble.members > 1, "sampler": bool(ensemble.sampler)}
    if lacking := [need for need in diagnostic.needs if not has[need]]:
        return [skipped(diagnostic.kind, LACKING[lacking[0]])]

    def measured() -> Iterator[Finding]:
        if diagnostic.view is None:
            yield from filter(None, [diagnostic.measure(ensemble)])
            return
        for band in ensemble.bands_of(diagnostic.view):
            if np.ptp(band.data.observed) and (finding := diagnostic.measure(band)):
                yield finding.model_copy(update={"band": band.name})

    try:
        with np.errstate(all="ignore"):
            findings = list(measured())
    except Exception as error:  # one failed diagnostic must not sink the rest, nor pass for sound
        return [not_run(diagnostic.kind, error)]
    wrong = [finding for finding in findings if finding.severity in ("fault", "note")]
    words = {"cause": diagnostic.cause, "remedy": diagnostic.remedy}
    advised = [finding if finding.cause else finding.model_copy(update=words) for finding in wrong]
    return advised or ([worst_of(findings)] if findings else [])


def assess(
    ensemble: Ensemble,
    progress: Progress = no_progress,
    on_shape: Callable[[Conditioning], None] | None = None,
    article: bool = True,
) -> Assessment:
    swept, unseen = run_sweeps(ensemble, part_of(progress, 0, 0.4), article), _held_out(ensemble)
    judged, conditioning = unseen, measure_conditioning(unseen, swept)
    if conditioning.shape == "inconclusive" and unseen is not ensemble and ensemble.bands:
        judged, conditioning = ensemble, measure_conditioning(ensemble, swept)
    if on_shape:
        on_shape(conditioning)
    findings = shape_findings(judged, conditioning)
    for done, diagnostic in enumerate(DIAGNOSTICS.values()):
        progress(0.4 + 0.6 * done / len(DIAGNOSTICS), diagnostic.question)
        if diagnostic.last_resort and any(finding.is_fault for finding in findings):
            findings.append(skipped(diagnostic.kind, "Another finding already says what is wrong."))
        else:
            findings += ask(diagnostic, unseen if diagnostic.held_out else ensemble)
    return Assessment(doubted(conditioning, findings), ranked(findings, ensemble.thresholds), unseen)


def doubted(conditioning: Conditioning, findings: Sequence[Finding]) -> Conditioning:
    """No shape is healthy while a question is open."""
    is_open = conditioning.shape == "healthy" and any(finding.open_question for finding in findings)
    return conditioning.model_copy(update={"shape": "inconclusive"}) if is_open else conditioning


def ranked(findings: Sequence[Finding], thresholds: Thresholds, mended: Sequence[str] = ()) -> list[Finding]:
    """Faults first, the root cause leading, and each followed by what it explains.

    `mended` are the kinds that a data-path fix removes.
    """
    faults = [finding for finding in findings if finding.is_fault]
    missed = [fault for fault in faults if fault.kind == "missed-effect"]
    named = max((fault.repair or 0 for fault in faults if fault not in missed), default=0)
    by_gain = max((fault.repair or 0 for fault in faults if fault.kind in CONDITION_FAULTS), default=0)

    def is_enough(fault: Finding) -> bool:
        is_blur, is_by_degree = fault.kind == "blurred", fault.kind in ("weak", "exaggerated")
        # Trees can learn away nearly any wrong mean, so they count fully only where they tell another story.
        full, partial = thresholds.learned_shares
        bars = [
            (each.repair or 0) * (full if is_by_degree or (is_blur and not each.of_surroundings) else partial)
            for each in missed
        ]
        bars = bars if is_by_degree or fault.kind not in CONDITION_FAULTS else []
        # Where a covariate is nearly all edges, sharpening also mends most of a weak gain.
        return (fault.repair or 0) >= max(thresholds.cause_share * named, by_gain * is_blur, *bars)

    faults.sort(key=lambda fault: (fault.symptom, KINDS.index(fault.kind)))
    # Of the faults in the mean, the first whose undoing would mend most of it takes the lead.
    in_mean = [fault for fault in faults if fault.repair is not None]
    if lead := next(filter(is_enough, in_mean), None):
        first = faults.index(in_mean[0])
        faults.insert(first, faults.pop(faults.index(lead)))
    if root := next((fault for fault in faults if faults[0].kind in fault.ahead_of), None):
        faults.insert(0, faults.pop(faults.index(root)))
    groups: list[list[Finding]] = []
    for fault in faults:
        group = next((each for each in groups if each[0].kind == fault.kind or _explains(each[0], fault, mended)), None)
        cause = group[0].kind if group and group[0].kind != fault.kind else None
        if group is None:
            groups.append(group := [])
        group.append(fault.model_copy(update={"explained_by": cause}))
    rest = (finding for finding in findings if not finding.is_fault)
    return [
        *(fault for group in groups for fault in sorted(group, key=lambda fault: bool(fault.explained_by))),
        *sorted(rest, key=lambda finding: (SEVERITIES.index(finding.severity), KINDS.index(finding.kind))),
    ]


def _explains(cause: Finding, fault: Finding, mended: Sequence[str]) -> bool:
    return fault.kind in (mended if cause.kind == "data-path" else (*EXPLAINS[cause.kind], *cause.ahead_of))
