"""Results as rows of plain text, and the line of help for each statistic."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from spatialgan.diagnostics.conditioning.shape import Conditioning
from spatialgan.diagnostics.data.readiness import Readiness
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.findings import Finding
from spatialgan.diagnostics.verdicts import labelled
from spatialgan.plots.sketches import measured_sketch
from spatialgan.plots.style import number
from spatialgan.stats.arithmetic import figures
from spatialgan.workflows.comparison import Entry

Rows = list[dict[str, str]]

HELP = {
    "CRPS": "The samples' error in the target's units, for single cells and for means over squares. Lower is better.",
    "skill": "1 minus the CRPS over that of a plain regression on the covariates. Above 0 beats it.",
    "skill over interpolation": "The same, against interpolating the coarse field.",
    "spread ÷ skill": "1 if the samples differ from each other as much as from the data. Less is overconfident.",
    "gain": "The gain on the covariate that the diagnosis leads with: 1 is all of the observed response, and 0 none.",
    "gain on it": "How much of the observed response the model reproduces: 1 is all, 0 none, and below 0 the reverse.",
    "faults": "The first is the root cause.",
    "amplitude": "How far the output moves with the covariate, in any direction, over how far the data moves.",
    "sweep gain": (
        "The gain when only this covariate is edited under fixed noise, against the same edit on a plain regression."
    ),
    "votes": "A covariate counts towards the verdict only if the data shows an effect of it beyond the others'.",
    "judged at": "The size of the covariate's own cells.",
    "noise ratio": (
        "The variation between samples over what the data leaves unexplained: 1 matches the data, and 0 is no noise."
    ),
    "noise sensitivity": "The standard deviation of the output over noise draws, as a share of its mean.",
    "forbidden mean": "The mean output per forbidden cell. The test wants it under 0.001.",
    "spread": ("The sweep's range over its mean, on a tile set to one level all over. The test wants it over 0.15."),
    "Spearman": "The rank correlation of that sweep with the observed curve. The test wants it over 0.7.",
    "information (nats)": (
        "Mutual information with the target, less what shifted copies of the covariate reach by chance."
    ),
    "p": (
        "The share of shifted copies of the covariate that tell as much about the target. Up to 0.05 counts as signal."
    ),
    "0.02 rule": "What a fixed limit of 0.02 nats on raw mutual information would say. It ignores autocorrelation.",
    "signal lives at": "The finest cell size that holds half of the strongest signal at any size.",
    "declared": "Whether the dataset file says that the covariate is public or audited.",
    "served": (
        "Whether the class's generated mean, at the observed overall level, "
        "lies in the observed interval or within 25% of it."
    ),
}

RESULTS = {"sound": "✔ sound", "undecided": "? undecided", "skipped": "– not run"}


def passing(passed: bool | None) -> str:
    return {True: "✔ pass", False: "✖ fail", None: "– not run"}[passed]


def subject_of(finding: Finding) -> str:
    about = "; ".join(filter(None, (finding.covariate, finding.band)))
    return f"{finding.kind} ({about})" if about else finding.kind


def fault_kinds(*diagnoses: Diagnosis) -> str:
    return ", ".join(dict.fromkeys(fault.kind for each in diagnoses for fault in each.faults)) or "none"


def tally(diagnosis: Diagnosis) -> str:
    counts = {"fault": len(diagnosis.faults), "note": len(diagnosis.findings) - len(diagnosis.faults)}
    listed = [
        f"{count or 'no'} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count or noun == "fault"
    ]
    return ", ".join(listed)


def score_rows(diagnosis: Diagnosis) -> Rows:
    scores, conditioning = diagnosis.scores, diagnosis.conditioning
    amounts = {"CRPS": scores.crps, "CRPS, 4 × 4": scores.crps_4, "CRPS, 16 × 16": scores.crps_16}
    ratios = {"skill": scores.skill, "skill over interpolation": scores.skill_over_interpolation}
    ratios |= {"spread ÷ skill": scores.spread_skill}
    ratios |= {"gain": conditioning.gain, "noise ratio": conditioning.noise.ratio} if conditioning else {}
    row = {name: figures(value, 3) for name, value in amounts.items() if not math.isnan(value)}
    row |= {name: number(value) for name, value in ratios.items() if not math.isnan(value)}
    return [row] if row else []


def covariate_rows(conditioning: Conditioning) -> Rows:
    return [
        {"covariate": use.name}
        | ({"band": use.band} if use.band else {})
        | {
            "shape": labelled(use.shape) if use.votes != "no" else "–",
            "votes": use.votes,
            "gain on it": f"{number(use.response.gain)} ({' to '.join(map(number, use.response.gain_interval))})"
            if use.response.observed
            else "–",
            "amplitude": number(use.response.amplitude),
            "sweep gain": number(use.sweep.gain if use.sweep else None),
            "judged at": use.judged_at,
        }
        for use in conditioning.uses
    ]


def article_rows(diagnosis: Diagnosis) -> Rows:
    size = next((each.size for each in (*diagnosis.findings, *diagnosis.checks) if each.kind == "forbidden"), None)
    mean = f"{size.value:.3g} {passing(size.value < diagnosis.thresholds.forbidden_mean)}" if size else "–"
    return [
        {
            "covariate": use.name,
            "spread": f"{number(tests.spread)} {passing(tests.spread_passes)}",
            "Spearman": f"{number(tests.spearman)} {passing(tests.spearman_passes)}" if use.response.observed else "–",
            "forbidden mean": mean,
        }
        for use in (diagnosis.conditioning.covariates if diagnosis.conditioning else ())
        if (tests := use.article)
    ]


def rare_class_rows(conditioning: Conditioning) -> Rows:
    return [
        {
            "covariate": each.name,
            "class": rare.label,
            "area": f"{rare.share:.2%}",
            "observed": f"{rare.observed:.3g}",
            "generated": f"{rare.generated:.3g}",
            "served": rare.served,
        }
        for each in conditioning.covariates
        for rare in each.rare_classes
    ]


def _hedged(check: Finding) -> str:
    return (
        f"{check.summary} Chance could explain that." if check.severity == "undecided" and check.size else check.summary
    )


def check_rows(checks: Sequence[Finding]) -> Rows:
    return [{"check": subject_of(each), "result": RESULTS[each.severity], "evidence": _hedged(each)} for each in checks]


def triage_rows(diagnoses: Sequence[Diagnosis], names: Mapping[str, str]) -> Rows:
    return [
        {
            "model": names[each.model],
            "verdict": labelled(each.verdict),
            "curve": measured_sketch(each) or "",
            "faults": fault_kinds(each),
            "skill": number(each.scores.skill),
            "gain": number(each.conditioning.gain if each.conditioning else None),
            "noise ratio": number(each.conditioning.noise.ratio if each.conditioning else None),
        }
        | ({"step": number(each.step, 0)} if any(other.step is not None for other in diagnoses) else {})
        for each in diagnoses
    ]


def readiness_rows(readiness: Readiness) -> Rows:
    return [
        {
            "covariate": each.name,
            "usable": "✔ yes" if each.usable else "✖ no",
            "information (nats)": number(each.mi_nats, 3),
            "p": number(each.p_value, 3),
            "0.02 rule": "yes" if each.article_usable else "no",
            "signal lives at": each.signal_size or "–",
            "declared": each.provenance or "no",
        }
        for each in readiness.covariates
    ]


def group_rows(groups: Mapping[str, Sequence[Entry]]) -> Rows:
    def span(values: list[float]) -> str:
        values = [value for value in values if not math.isnan(value)]
        if len(values) < 2:
            return number(values[0]) if values else "–"
        return f"{number(float(np.median(values)))} ({number(min(values))} to {number(max(values))})"

    rows = []
    for name, entries in groups.items():
        measured = [entry.diagnosis.conditioning for entry in entries if entry.diagnosis.conditioning]
        verdicts = Counter(entry.diagnosis.verdict for entry in entries)
        roots = dict.fromkeys(fault.kind for entry in entries for fault in entry.diagnosis.faults[:1])
        rows.append(
            {
                "model": name,
                "verdicts": ", ".join(
                    labelled(verdict) + f" × {count}" * (len(entries) > 1) for verdict, count in verdicts.most_common()
                ),
                "root causes": ", ".join(roots) or "none",
                "skill": span([entry.diagnosis.scores.skill for entry in entries]),
                "gain": span([each.gain for each in measured]),
                "noise ratio": span([each.noise.ratio for each in measured]),
            }
        )
    return rows
