"""Cause and remedy. These use how a model was trained where that is known, and otherwise say 'likely'."""

from typing import Any

from spatialgan.diagnostics.conditioning.rules import what_would_decide
from spatialgan.diagnostics.conditioning.shape import Conditioning
from spatialgan.diagnostics.ensemble import TEXTURE
from spatialgan.diagnostics.findings import Finding
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.diagnostics.verdicts import CONDITION_FAULTS, VERDICTS
from spatialgan.models.sampler import Sampler
from spatialgan.records import Result

ENOUGH_STEPS = 600
HEAVY_MISMATCH = 1.0  # past this, mismatched pairs outweigh fakes, and more steps do not help
OTHER_PATH = "the covariates are prepared otherwise than in training, in a way that is not among those tried"
COMPARE_TILES = "Compare one input tile from the training code with ours, channel by channel."
NOISE_FAULTS = ("collapsed", "few-modes", "calibration")
LEARNED_IN_TIME = (*TEXTURE, "blurred", "missed-effect", "total", "coarse-mismatch", "few-modes", "checkerboard")


class Advice(Result):
    """Why a model is as it is, and what to do."""

    cause: str  # the likely one
    remedy: str  # what to change
    settings: dict[str, Any] | None = None  # what to change for a new run here; None in it means 'the default'


# For models that have no discriminator: (cause, remedy) by what is wrong.
_GUIDED = {
    "condition": (
        "Likely the condition is dropped too often in training, enters only the first layer, or guidance is "
        "set under 1.",
        "Feed the condition at every resolution, lower its dropout, and set the guidance scale to 1.",
    ),
    "exaggerated": ("Likely the guidance scale is above 1.", "Set the guidance scale to 1."),
    "noise": (
        "Likely sampling takes too few steps, starts from fixed or scaled noise, or uses strong guidance.",
        "Start each sample from fresh noise at full scale, take more steps, and set the guidance scale to 1.",
    ),
}
BY_FAMILY = {
    "diffusion": _GUIDED,
    "flow": _GUIDED,
    "vae": {
        "condition": (
            "Likely the latent code carries what the condition should, so the decoder does without it.",
            "Raise the weight of the KL term, and feed the condition to each layer of the decoder.",
        ),
        "noise": (
            "Likely the decoder ignores its latent code, or its mean is taken for a sample.",
            "Warm the KL term up or give it free bits, and draw from the decoder's distribution.",
        ),
    },
    "regression": {
        "condition": (
            "Likely it is underfitted or too strongly regularised.",
            "Train for longer with less weight decay, and check how the covariates are scaled.",
        ),
        "noise": (
            "A regression gives the mean, which varies less than any one outcome.",
            "Add its cross-validated residual fields to the mean, or train it with noise and a CRPS loss.",
        ),
    },
}


def advise(finding: Finding, sampler: Sampler | None, conditioning: Conditioning) -> Advice:
    """For a fault or note. Most kinds bring their own words, which hold unless more is known."""
    known = sampler.record.settings if sampler and sampler.record else {}
    step, card = sampler.step if sampler else None, sampler.card if sampler else None
    topic = "condition" if finding.kind in CONDITION_FAULTS else "noise" if finding.kind in NOISE_FAULTS else ""
    family = BY_FAMILY.get((card and card.family) or "", {})
    if finding.kind not in ("inverted", "unrelated") and (words := family.get(finding.kind) or family.get(topic)):
        return Advice(cause=words[0], remedy=words[1])
    if (weight := known.get("mismatch_weight") or 0) > HEAVY_MISMATCH and finding.kind in (
        "exaggerated",
        *LEARNED_IN_TIME,
    ):
        return _for_mismatch(weight)
    if topic == "condition":
        return _for_condition(finding, card.arrangement if card else None, known, step, bool(family))
    if finding.kind == "collapsed":
        return _for_collapse(conditioning, known)
    if known and finding.is_fault and finding.kind in LEARNED_IN_TIME:
        return _for_own_model(known, step or 0)
    return Advice(cause=finding.cause, remedy=finding.remedy)


def _for_mismatch(weight: float) -> Advice:
    return Advice(
        cause=f"A mismatch weight of {weight:g} rewards overstating the condition.",
        remedy=VERDICTS["exaggerated"].usual_remedy,
        settings={"mismatch_weight": min(weight, HEAVY_MISMATCH) / 4},
    )


def _for_own_model(known: dict[str, Any], step: int) -> Advice:
    longer: dict[str, Any] = {"steps": max(2 * step, 1000)}
    if step < ENOUGH_STEPS:
        return Advice(
            cause=f"It has had only {step} steps, so it is likely not done.",
            remedy="Train it for longer.",
            settings=longer,
        )
    if not known.get("paired_weight") or known.get("paired_loss") == "l1":
        return Advice(
            cause="Likely the discriminator alone is too rough a guide to get this right.",
            remedy="Train it with the likelihood as the paired loss.",
            settings={"paired_loss": "likelihood", "paired_weight": None},
        )
    return Advice(
        cause="Likely it has not converged, or this data differs from what it was trained on.",
        remedy="Train it for longer, on data like this.",
        settings=longer,
    )


def _for_condition(
    finding: Finding, arrangement: str | None, known: dict[str, Any], step: int | None, has_no_discriminator: bool
) -> Advice:
    verdict, mismatch = finding.kind, known.get("mismatch_weight")
    longer = {"steps": max(2 * (step or 0), 1000)}
    projection = {"arrangement": "projection", "projection": "per-cell", "mismatch_weight": None}
    if known.get("conditional") is False:
        return Advice(
            cause="It was trained with its covariates blanked out.",
            remedy="Train it on the covariates, with a projection discriminator.",
            settings=projection | longer | {"conditional": True},
        )
    if arrangement == "generator-only":
        return Advice(
            cause=(
                "Its discriminator never saw the condition, so a sample in the "
                "wrong place scored as well as one in the right place."
            ),
            remedy="Retrain with a projection discriminator and mismatched pairs; more steps will not help.",
            settings=projection | longer,
        )
    if known and (step or 0) < ENOUGH_STEPS:
        return Advice(
            cause=f"It has had only {step} steps, so it is likely not done.",
            remedy="Train it for longer.",
            settings=longer,
        )
    if known.get("paired_loss") == "l1" and known["paired_weight"]:
        return Advice(
            cause="Its per-sample L1 loss pulls each cell towards its median, which for sparse counts is 0.",
            remedy="Replace L1 with the likelihood as the paired loss.",
            settings={"paired_loss": "likelihood", "paired_weight": None},
        )
    if verdict == "exaggerated" and known and mismatch:
        return _for_mismatch(mismatch)
    if not known and not arrangement and not has_no_discriminator:
        return _for_unknown_arrangement(verdict)
    if verdict == "exaggerated" and not known:
        return Advice(cause=_likely(VERDICTS["exaggerated"].usual_cause), remedy=VERDICTS["exaggerated"].usual_remedy)
    if verdict in ("inverted", "unrelated") and not known:
        return Advice(cause=_likely(f"{OTHER_PATH}."), remedy=COMPARE_TILES)
    if arrangement == "projection" and known.get("projection") == "pooled":
        return Advice(
            cause="Its projection is pooled over the patch, which loses location.",
            remedy="Project per cell.",
            settings=projection,
        )
    if mismatch == 0 or (not known and arrangement):
        cause = "Its discriminator saw the condition, but likely could do well on realism alone."
        return Advice(
            cause=cause,
            remedy=VERDICTS["weak"].usual_remedy,
            settings={"mismatch_weight": None} | longer,
        )
    if known and not known["paired_weight"]:
        return Advice(
            cause=(
                "Its discriminator saw the condition and mismatched pairs, "
                "and that signal was likely too noisy on this data."
            ),
            remedy="Add the paired likelihood loss.",
            settings={"paired_loss": "likelihood", "paired_weight": None},
        )
    return Advice(
        cause=f"Training used every conditioning term, so {finding.covariate} likely relates to the target "
        "differently here.",
        remedy="Train on data like this, or for longer.",
        settings=longer,
    )


def _for_unknown_arrangement(shape: str) -> Advice:
    """A discriminator that never saw the condition can leave any shape at all."""
    other, remedy = {
        "exaggerated": (
            "the conditioning term is too strong, or a covariate is scaled up",
            "lower that term's weight.",
        ),
        "inverted": (OTHER_PATH, COMPARE_TILES),
        "unrelated": (OTHER_PATH, COMPARE_TILES),
    }.get(shape, ("it saw the condition, but could do well on realism alone", VERDICTS["weak"].usual_remedy))
    return Advice(
        cause=f"Two causes are likely. Either the discriminator never saw the condition (generator-only), or {other}. "
        "Give the arrangement in the card to settle which.",
        remedy="In the first case, use a projection discriminator; more steps will not help. In the second, "
        f"{remedy[0].lower()}{remedy[1:]}",
        settings={"arrangement": "projection", "projection": "per-cell", "mismatch_weight": None},
    )


def _for_collapse(conditioning: Conditioning, known: dict[str, Any]) -> Advice:
    if known.get("paired_loss") == "l1" and known["paired_weight"]:
        return Advice(
            cause=(
                f"Its per-sample L1 loss (weight {known['paired_weight']:g}) is lowest when every sample is the same."
            ),
            remedy="Replace L1 with the likelihood as the paired loss, or lower its weight.",
            settings={"paired_loss": "likelihood", "paired_weight": None},
        )
    if known:
        weight = known["mismatch_weight"]
        return Advice(
            cause=f"Likely the conditioning terms (mismatch weight {weight:g}) outweigh realism.",
            remedy="Lower the mismatch weight and use the paired likelihood loss.",
            settings={"mismatch_weight": weight / 4 if weight < 1 else None, "paired_weight": None},
        )
    if not conditioning.noise.has_source:
        return Advice(
            cause="No noise reaches the output; likely its noise input is dead, or its dropout is switched off.",
            remedy=(
                "If dropout was its noise source, export it with dropout on or say "
                "so in the card. Otherwise retrain with noise fields."
            ),
        )
    return Advice(
        cause="Likely a per-sample loss such as L1, or a heavy conditioning term, taught it to ignore its noise.",
        remedy="Lower that weight, or replace the loss with a proper score such as the likelihood or CRPS.",
        settings={},
    )


def advise_without_fault(
    sampler: Sampler | None, conditioning: Conditioning, findings: list[Finding], thresholds: Thresholds
) -> Advice:
    if conditioning.shape == "inconclusive":
        return _for_doubt(conditioning, findings, thresholds)
    known = sampler.record.settings if sampler and sampler.record else {}
    if sampler and sampler.card.arrangement == "generator-only" and not known.get("paired_weight"):
        return Advice(
            cause="Its discriminator never saw the condition, so nothing but luck or a paired loss holds "
            "this response in place.",
            remedy="This checkpoint is usable, but train the next one with a projection discriminator.",
        )
    has_notes = any(finding.severity == "note" for finding in findings)
    remedy = (
        "Nothing has to change; the notes say what could be better." if has_notes else VERDICTS["healthy"].usual_remedy
    )
    return Advice(cause=VERDICTS["healthy"].usual_cause, remedy=remedy)


def _for_doubt(conditioning: Conditioning, findings: list[Finding], thresholds: Thresholds) -> Advice:
    """What is ruled out, and what would decide."""
    leading = conditioning.leading
    if leading.response.observed is None:
        return Advice(cause="The data set has no target.", remedy="Add the observed target to judge agreement with it.")
    ruled_out, times = what_would_decide(leading.response, thresholds)
    ruled_out = [*ruled_out * (leading.votes != "no"), *["collapsed"] * (conditioning.noise.shape == "healthy")]
    known = f" Ruled out: {', '.join(ruled_out)}." if ruled_out else " No shape is ruled out."
    if leading.votes == "no":
        # The score's square grows with the data.
        strength = max((use.relevance.strength for use in conditioning.uses if use.relevance), default=0.0)
        times = max(2.0, (thresholds.voter_strength / max(strength, 1.0)) ** 2)
        return Advice(
            cause=f"The data shows no effect of any of the model's covariates beyond the others'.{known}",
            remedy="Check the data set for signal at other cell sizes, and drop covariates that repeat each other. "
            f"If there is an effect, it would take at least {times:.0f} times as much data to show.",
        )
    if conditioning.condition_shape == "inconclusive":
        more = f"About {times:.0f} times as much data" if times > 0 else "Much more data"
        return Advice(
            cause=f"{conditioning.blocks} independent blocks leave too wide an interval for {leading.name}.{known}",
            remedy=f"{more} would decide.",
        )
    if open_question := next((finding for finding in findings if finding.open_question), None):
        return Advice(
            cause=f"One check, {open_question.kind}, is not settled. {open_question.summary}{known}",
            remedy=open_question.remedy or "About 4 times as much data would halve its interval.",
        )
    has_ratio = conditioning.noise.ratio >= 0
    return Advice(
        cause=f"{conditioning.noise.evidence}{known}",
        remedy="About 4 times as much data would halve that interval." if has_ratio else "Save four members or more.",
    )


def _likely(sentence: str) -> str:
    return f"Likely {sentence[0].lower()}{sentence[1:]}"
