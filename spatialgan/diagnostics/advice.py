"""Cause and remedy. These use how a model was trained where that is known, and otherwise say 'likely'."""

from typing import Any

from spatialgan.diagnostics.conditioning import Conditioning
from spatialgan.diagnostics.datapath import DataPathFix
from spatialgan.diagnostics.verdicts import CONDITION_FAULTS, VERDICTS
from spatialgan.models.sampler import Sampler
from spatialgan.records import Result

ENOUGH_STEPS = 600


class Advice(Result):
    cause: str
    remedy: str
    settings: dict[str, Any] | None = None  # what to change for a new run here; None in it means 'the default'


def advise(generator: Sampler, found: Conditioning, fix: DataPathFix | None) -> Advice:
    if fix:
        ties = f" This data cannot tell that from: {'; '.join(fix.alternatives)}." if fix.alternatives else ""
        return Advice(
            cause=(
                "The network was trained with another data path than its card "
                f"describes ({fix.covariate}: {fix.change}).{ties}"
            ),
            remedy=f"Use the corrected card, which makes it {fix.after.verdict}. The data path needs no retraining.",
        )
    known = generator.record.settings if generator.record else {}
    if found.verdict in CONDITION_FAULTS:
        return _for_condition(found, generator.card.arrangement, known, generator.step)
    if found.verdict == "collapsed":
        return _for_collapse(found, known)
    if found.verdict == "inconclusive":
        return _for_doubt(found)
    if generator.card.arrangement == "generator-only" and not known.get("paired_weight"):
        return Advice(
            cause=(
                "Its discriminator never saw the condition, so nothing but "
                "luck or a paired loss holds this response in place."
            ),
            remedy="This checkpoint is usable, but train the next one with a projection discriminator.",
        )
    return Advice(cause=VERDICTS["healthy"].usual_cause, remedy=VERDICTS["healthy"].usual_remedy)


def _for_condition(found: Conditioning, arrangement: str | None, known: dict[str, Any], step: int | None) -> Advice:
    verdict, mismatch = found.verdict, known.get("mismatch_weight")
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
    if verdict == "exaggerated" and (mismatch or not known):
        cause = (
            f"A mismatch weight of {mismatch:g} rewards overstating the condition."
            if known
            else _likely(VERDICTS[verdict].usual_cause)
        )
        return Advice(
            cause=cause, remedy=VERDICTS[verdict].usual_remedy, settings={"mismatch_weight": (mismatch or 1) / 4}
        )
    if verdict in ("inverted", "unrelated") and not known:
        return Advice(
            cause=(
                "Likely the covariates are prepared differently than in training, "
                "though none of the usual faults explains it."
            ),
            remedy="Compare one input tile from the training code with ours, channel by channel.",
        )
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
    if known:
        return Advice(
            cause=(
                f"Training used every conditioning term, so {found.leading.name} "
                "likely relates to the target differently here."
            ),
            remedy="Train on ground like this, or for longer.",
            settings=longer,
        )
    return Advice(
        cause=_likely(VERDICTS[verdict].usual_cause), remedy=VERDICTS[verdict].usual_remedy, settings=projection
    )


def _for_collapse(found: Conditioning, known: dict[str, Any]) -> Advice:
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
    if not found.noise.has_source:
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


def _for_doubt(found: Conditioning) -> Advice:
    if found.leading.response.observed is None:
        return Advice(cause="The data set has no target.", remedy="Add the observed target to judge agreement with it.")
    if all(finding.votes == "no" for finding in found.covariates):
        return Advice(
            cause="The data shows no effect of any of the model's covariates beyond the others'.",
            remedy=(
                "Check the data set for signal at other cell sizes, "
                "drop covariates that repeat each other, or add ground."
            ),
        )
    return Advice(
        cause=f"{found.blocks} spatial blocks leave too wide an interval.",
        remedy="Judge it on a larger region: four times the ground would halve the interval.",
    )


def _likely(sentence: str) -> str:
    return f"Likely {sentence[0].lower()}{sentence[1:]}"
