"""The nine verdicts: the one table of names, meanings and usual remedies that every front reads."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal[
    "healthy", "flat", "weak", "inverted", "collapsed", "unrelated", "exaggerated", "inconclusive", "broken"
]


@dataclass(frozen=True)
class Shape:
    symbol: str  # so that no verdict relies on colour alone
    meaning: str
    finding: str
    usual_cause: str
    usual_remedy: str


# Worst first.
VERDICTS: dict[Verdict, Shape] = {
    "broken": Shape(
        "✖",
        "Cannot be loaded or run.",
        "This model cannot be run.",
        "The file is damaged, of an unknown kind, or does not match its card.",
        "Correct the file or its card.",
    ),
    "inverted": Shape(
        "↘",
        "Moves against the observed relation.",
        "This model puts most where the data has least.",
        "A covariate is coded differently now than in training.",
        "Correct the data path, not the model.",
    ),
    "unrelated": Shape(
        "≠",
        "Moves a lot, but neither with nor against the observed relation.",
        "This model reacts to its condition, but not as the data does.",
        "A covariate is flipped or its classes are shuffled, or nothing held the response in place in training.",
        "Check orientation and class order, then what the discriminator sees.",
    ),
    "flat": Shape(
        "→",
        "Barely moves with the condition.",
        "This model ignores its condition.",
        "The discriminator never sees the condition.",
        "Use a projection discriminator; more steps will not help.",
    ),
    "exaggerated": Shape(
        "⇈",
        "Right direction, well beyond the observed range.",
        "This model overreacts to its condition.",
        "The conditioning term is too strong, or a covariate is scaled up.",
        "Lower the mismatch weight, and check the standardisation.",
    ),
    "weak": Shape(
        "⇢",
        "Right direction, too little of the observed range.",
        "This model follows its condition, but too little.",
        "Realism outweighs the condition in the discriminator's loss.",
        "Train against mismatched pairs.",
    ),
    "collapsed": Shape(
        "≡",
        "Follows the condition, but varies far less than the data does.",
        "This model follows its condition, but its samples are all nearly the same.",
        "The conditioning weight is so high that noise only costs loss.",
        "Lower the conditioning weight.",
    ),
    "inconclusive": Shape(
        "?",
        "The data cannot tell.",
        "This data cannot tell whether the model uses its condition rightly.",
        "There is too little ground, or no covariate carries signal.",
        "Judge it on more ground, or on covariates that carry signal.",
    ),
    "healthy": Shape(
        "✔",
        "Follows the observed relation, and the noise matters.",
        "This model follows its condition, and its noise matters.",
        "Nothing is wrong with the conditioning.",
        "Nothing to change.",
    ),
}
FOUR_SHAPES: tuple[Verdict, ...] = ("flat", "weak", "inverted", "collapsed")
CONDITION_FAULTS: tuple[Verdict, ...] = ("inverted", "unrelated", "exaggerated", "weak", "flat")


def labelled(verdict: Verdict) -> str:
    return f"{VERDICTS[verdict].symbol} {verdict}"
