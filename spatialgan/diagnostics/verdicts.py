"""The shapes and verdicts: the one table of names, meanings and usual remedies that every front reads."""

from dataclasses import dataclass
from typing import Literal

Shape = Literal[
    "healthy", "flat", "weak", "inverted", "collapsed", "unrelated", "exaggerated", "inconclusive", "broken"
]
Verdict = Shape | Literal["flawed"]


@dataclass(frozen=True)
class Row:
    symbol: str  # so that no verdict relies on colour alone
    meaning: str
    finding: str
    usual_cause: str
    usual_remedy: str


# Worst first.
VERDICTS: dict[Verdict, Row] = {
    "broken": Row(
        "✖",
        "Cannot be loaded or run.",
        "This model cannot be run.",
        "The file is damaged, of an unknown kind, or does not match its card.",
        "Correct the file or its card, or go back to an earlier checkpoint.",
    ),
    "inverted": Row(
        "↘",
        "Moves against the observed relation.",
        "This model puts most where the data has least.",
        "A covariate is coded differently now than in training.",
        "Correct the data path, not the model.",
    ),
    "unrelated": Row(
        "≠",
        "Moves a lot, but neither with nor against the observed relation.",
        "This model reacts to its condition, but not as the data does.",
        "A covariate is flipped or its classes are shuffled, or nothing held the response in place in training.",
        "Check orientation and class order, then what the discriminator sees.",
    ),
    "flat": Row(
        "→",
        "Barely moves with the condition.",
        "This model ignores its condition.",
        "The discriminator never sees the condition.",
        "Use a projection discriminator; more steps will not help.",
    ),
    "exaggerated": Row(
        "⇈",
        "Right direction, well beyond the observed range.",
        "This model overreacts to its condition.",
        "The conditioning term is too strong, or a covariate is scaled up.",
        "Lower the mismatch weight, and check the standardisation.",
    ),
    "weak": Row(
        "⇢",
        "Right direction, too little of the observed range.",
        "This model follows its condition, but too little.",
        "Realism outweighs the condition in the discriminator's loss.",
        "Train against mismatched pairs.",
    ),
    "collapsed": Row(
        "≡",
        "Follows the condition, but varies far less than the data does.",
        "This model follows its condition, but its samples are all nearly the same.",
        "The conditioning weight is so high that noise only costs loss.",
        "Lower the conditioning weight.",
    ),
    "flawed": Row(
        "⚠",
        "Has none of the shapes above, but another fault.",
        "This model has a fault that its response curves do not show.",
        "The first finding gives the cause.",
        "The first finding gives the remedy.",
    ),
    "inconclusive": Row(
        "?",
        "The data cannot tell.",
        "This data cannot tell whether the model uses its condition rightly.",
        "There is too little data, or no covariate carries signal.",
        "Add data, or covariates that carry signal.",
    ),
    "healthy": Row(
        "✔",
        "Follows the observed relation, and the noise matters.",
        "This model follows its condition, its noise matters, and no fault was found.",
        "No diagnostic found a fault.",
        "Nothing to change.",
    ),
}
FOUR_SHAPES: tuple[Shape, ...] = ("flat", "weak", "inverted", "collapsed")
CONDITION_FAULTS: tuple[Shape, ...] = ("inverted", "unrelated", "exaggerated", "weak", "flat")


def verdict_of(shape: Shape, has_fault: bool) -> Verdict:
    """The one place that says whether a model is all right."""
    return "flawed" if has_fault and shape in ("healthy", "inconclusive") else shape


def labelled(verdict: Verdict) -> str:
    return f"{VERDICTS[verdict].symbol} {verdict}"
