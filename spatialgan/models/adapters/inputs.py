"""Which of a network's inputs get covariates, and which get noise."""

import re
from collections.abc import Sequence

import numpy as np

from spatialgan.errors import ModelError
from spatialgan.models.card import Card, Feed

# Not z500, zs, u10 or latent_heat, which are fields of weather.
NOISE_NAME = re.compile(
    r"noise|latent(?!.?heat)|gauss|stochast|perturb|style|seed|(?<![a-z])(rand|(eps|epsilon|rnd)(?![a-z]))"
    r"|^((in|input)_?)?(z[12]?|n|e|w|xi|code)(_?(in|input|vec|vector|code|sample|map|field))?([.:]\d+)?$",
    re.IGNORECASE,
)
# What exporters call an input that its author did not name.
NO_NAME = re.compile(r"onnx::.*|(serving_default_|keras_|l_)?(in|inputs?(_layer)?|args?|x|tensor)?[\d._:]*")


def named_as_noise(name: str, card: Card | None = None) -> bool:
    return bool(card and name in card.noise_inputs) or bool(NOISE_NAME.search(name))


def require_known(card: Card, names: Sequence[str]) -> None:
    for name in (*(feed.name for feed in card.feeds), *card.noise_inputs, *dict(card.constants)):
        if name is not None and name not in names:
            raise ModelError(f"The card names the input '{name}', but the model has {', '.join(names)}.")


def require_noise(card: Card, left: Sequence[str]) -> None:
    """Of the inputs that get no covariate or constant, ask about any that may be something other than noise."""
    unsure = [name for name in left if not named_as_noise(name, card)]
    only_candidate = len(left) == 1 and card.noise_shape is not None
    one_condition = len(card.feeds) == 1 and card.feeds[0].factor == 1
    nameless = unsure == list(left) and all(map(NO_NAME.fullmatch, left)) and (len(left) == 1 or one_condition)
    if unsure and not (only_candidate or nameless):
        raise undescribed(unsure[0])


def undescribed(name: str) -> ModelError:
    return ModelError(
        f"The card does not say what the model's input '{name}' takes: give a covariate input = \"{name}\", "
        f'or add noise_inputs = ["{name}"] if it is noise, or constants = {{"{name}" = 0}} if it is fixed.'
    )


def shaped_noise(normal: np.ndarray, card: Card) -> np.ndarray:
    """Standard normal noise, in the distribution that the card gives."""
    if card.noise_range is None:
        return normal if card.noise_std == 1 else normal * np.float32(card.noise_std)
    from scipy.special import ndtr

    low, high = card.noise_range
    return low + (high - low) * ndtr(normal)


def noise_words(card: Card) -> str:
    if card.noise_range:
        return "uniform noise from {:g} to {:g}".format(*card.noise_range)
    return "standard normal noise" if card.noise_std == 1 else f"normal noise with a std of {card.noise_std:g}"


def grid_of(feed: Feed, card: Card) -> tuple[int, int]:
    rows, columns = card.shape
    return (1, 1) if feed.scalar else (rows // feed.factor, columns // feed.factor)


def fed(condition: np.ndarray, feed: Feed) -> np.ndarray:
    """One input's part of an encoded condition: (tiles, channels, rows, columns) on its own grid."""
    cells = condition[..., :1, :1] if feed.scalar else condition[..., :: feed.factor, :: feed.factor]
    return cells if len(feed.channels) == cells.shape[1] else cells[:, feed.channels]


def noise_grids(card: Card) -> list[tuple[int, int]]:
    """The sizes that a field of noise may have, likeliest first."""
    return list(dict.fromkeys([card.shape, *(grid_of(feed, card) for feed in card.feeds if not feed.scalar)]))
