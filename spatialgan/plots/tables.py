"""Results as rows of plain text, and the line of help for each statistic."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from spatialgan.diagnostics.conditioning.shape import Conditioning
from spatialgan.diagnostics.data.readiness import Readiness
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.findings import Finding
from spatialgan.diagnostics.scores import Scores
from spatialgan.diagnostics.verdicts import labelled
from spatialgan.plots.style import number
from spatialgan.workflows.comparison import Entry

Rows = list[dict[str, str]]

HELP = {
    "gain": "How much of the observed relation the model reproduces: 1 is all, 0 is none, and below 0 is the reverse.",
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


def passing(passed: bool | None) -> str:
    return {True: "✔ pass", False: "✖ fail", None: "– not run"}[passed]


def covariate_rows(found: Conditioning) -> Rows:
    return [
        {
            "covariate": each.name,
            "shape": labelled(each.shape) if each.votes != "no" else "–",
            "votes": each.votes,
            "gain": f"{number(each.response.gain)} ({' to '.join(map(number, each.response.gain_interval))})"
            if each.response.observed
            else "–",
            "amplitude": number(each.response.amplitude),
            "sweep gain": number(each.sweep.gain) if each.sweep else "–",
            "judged at": each.judged_at,
        }
        for each in found.covariates
    ]


def article_rows(diagnosis: Diagnosis) -> Rows:
    forbidden = next((each for each in (*diagnosis.findings, *diagnosis.checks) if each.kind == "forbidden"), None)
    mean = "–"
    if forbidden and forbidden.size:
        mean = f"{forbidden.size.value:.3g} {passing(forbidden.size.value < diagnosis.thresholds.forbidden_mean)}"
    return [
        {
            "covariate": each.name,
            "spread": f"{number(each.article.spread)} {passing(each.article.spread_passes)}",
            "Spearman": f"{number(each.article.spearman)} {passing(each.article.spearman_passes)}"
            if each.response.observed
            else "–",
            "forbidden mean": mean,
        }
        for each in (diagnosis.conditioning.covariates if diagnosis.conditioning else ())
        if each.article
    ]


def rare_class_rows(found: Conditioning) -> Rows:
    return [
        {
            "covariate": each.name,
            "class": rare.label,
            "area": f"{rare.share:.2%}",
            "observed": f"{rare.observed:.3g}",
            "generated": f"{rare.generated:.3g}",
            "served": rare.served,
        }
        for each in found.covariates
        for rare in each.rare_classes
    ]


def check_rows(checks: Sequence[Finding]) -> Rows:
    return [{"check": check.kind, "result": check.severity, "evidence": check.summary} for check in checks]


def score_rows(scores: Scores) -> Rows:
    values = {
        "CRPS": scores.crps,
        "CRPS, 4 × 4": scores.crps_4,
        "CRPS, 16 × 16": scores.crps_16,
        "skill": scores.skill,
        "skill over interpolation": scores.skill_over_interpolation,
        "spread over skill": scores.spread_skill,
    }
    row = {name: f"{value:z.3g}" for name, value in values.items() if np.isfinite(value)}
    return [row] if row else []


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
        if len(values) < 2:
            return number(values[0]) if values else "–"
        return f"{number(float(np.median(values)))} ({number(min(values))} to {number(max(values))})"

    rows = []
    for name, entries in groups.items():
        measured = [entry.diagnosis.conditioning for entry in entries if entry.diagnosis.conditioning]
        verdicts = Counter(entry.diagnosis.verdict for entry in entries)
        failed = dict.fromkeys(check for entry in entries for check in entry.diagnosis.failed_checks)
        rows.append(
            {
                "model": name,
                "verdicts": ", ".join(
                    labelled(verdict) + f" × {count}" * (len(entries) > 1) for verdict, count in verdicts.most_common()
                ),
                "gain": span([found.gain for found in measured]),
                "noise ratio": span([found.noise.ratio for found in measured]),
                "failed checks": ", ".join(failed) or "none",
            }
        )
    return rows
