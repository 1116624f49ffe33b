"""Any `torch.nn.Module` or function of tensors: the mode that it runs in, and the others that it has."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from torch import nn

from spatialgan.errors import ModelError
from spatialgan.models.adapters import inputs
from spatialgan.models.adapters.about import About, Binding, Mode, Port
from spatialgan.models.adapters.borrowing import is_dropout, keeps_statistics, unwrapped
from spatialgan.models.adapters.callee import Callee, parameters_of
from spatialgan.models.adapters.running import Runner, alike, batch_size, batched
from spatialgan.models.card import Card

NEEDS_A_BATCH = "Expected more than 1 value per channel"  # batch norm on a vector has no statistics in one tile
SAME_OUTPUT = 1e-3  # spectral norm moves a little in train mode, which is no other way of running


class LiveModel:
    def __init__(self, model: Callable[..., Any], kind: str = "module", step: int | None = None) -> None:
        self.model = model
        needed = [
            each.name
            for each in parameters_of(unwrapped(model))
            if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        ]
        names = [name for name in needed if not inputs.named_as_noise(name)]
        ports = tuple(Port(name=name) for name in names) if len(names) > 1 else (Port(),)
        layers = model.modules() if isinstance(model, nn.Module) else ()
        first = next((layer.in_channels for layer in layers if isinstance(layer, nn.Conv2d)), None)
        self.about = About(kind=kind, ports=ports, step=step, first_layer=first)

    def close(self) -> None:
        """The module is the user's, and stays as it is."""

    def bind(self, card: Card) -> Runner:
        try:
            callee = Callee(self.model, card)
            modes = tuple(_other_modes(callee))
        except ModelError as error:
            if card.mode or NEEDS_A_BATCH not in str(error):
                raise
            return self.bind(card.model_copy(update={"mode": "eval"}))
        binding = Binding(assumed=tuple(_assumed(callee)), modes=modes)
        return batched(Runner(card, callee.forward, callee.seeded, binding), batch_size(card))


def _state(callee: Callee) -> tuple[bool, bool | None]:
    """Whether it runs in train mode, and whether its dropout is on, if it has any."""
    dropouts = [training for layer, training in callee.layers.items() if is_dropout(layer)]
    norms = [training for layer, training in callee.layers.items() if keeps_statistics(layer)]
    return any(norms or list(callee.layers.values())[:1]), any(dropouts) if dropouts else None


def _mode_words(training: bool, callee: Callee) -> str:
    statistics = " (each tile's own statistics)" if training else " (stored batch statistics)"
    return f"in {'train' if training else 'eval'} mode{statistics * any(map(keeps_statistics, callee.layers))}"


def _other_modes(callee: Callee) -> Iterator[Mode]:
    """Each is run once, since only that shows what a user's own layers do with their mode."""
    outputs = []
    try:
        outputs.append(callee.trial())
    except ModelError as error:  # any other failure may be the made-up tile's fault, and will show on real ones if not
        if NEEDS_A_BATCH in str(error):
            raise
    training, dropout = _state(callee)
    words, mode = f"run {_mode_words(not training, callee)}", {"mode": "eval" if training else "train"}
    candidates: dict[str, dict[str, Any]] = {words: mode} if callee.layers else {}
    if dropout is not None:
        switched = f"dropout switched {'off' if dropout else 'on'}"
        candidates = {
            switched: {"dropout": not dropout},
            words: mode | {"dropout": dropout},
            f"{words}, with {switched}": mode | {"dropout": not dropout},
        }
    for words, changes in candidates.items():
        other = copy.copy(callee)
        other.card = callee.card.model_copy(update=changes)
        with suppress(ModelError):
            output = other.trial()
            if not any(alike(output, known, SAME_OUTPUT) for known in outputs):
                outputs.append(output)
                yield Mode(words=words, changes=changes)


def _assumed(callee: Callee) -> Iterator[str]:
    if callee.layers:
        training, dropout = _state(callee)
        with_dropout = "" if dropout is None else f", with dropout {'on' if dropout else 'off'}"
        yield f"It was run {_mode_words(training, callee)}{with_dropout}."
    for name in callee.noises:
        yield f"Its argument '{name}' was fed {inputs.noise_words(callee.card)} of shape {callee.noise_shape}."
    for name in callee.unset:
        yield f"Its argument '{name}' was left as None; to feed it, give a covariate input = \"{name}\"."
    if callee.outputs > 1 and not callee.card.output.take:
        yield f"The first of its {callee.outputs} outputs was taken as the result."
