"""Calling a user's module or function: which argument gets what, and the shape of its noise."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from inspect import Parameter, Signature
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spatialgan.errors import ModelError, first_line
from spatialgan.models.adapters import inputs
from spatialgan.models.adapters.borrowing import borrowed, is_dropout, own_randomness, unwrapped
from spatialgan.models.adapters.running import alike, stacked, taken, trial_tiles
from spatialgan.models.card import Card

VECTOR_SIZES = (100, 128, 64, 32, 16, 8, 4, 2, 256, 512, 10, 20, 50)
MOST_NOISE_CHANNELS = 32
COARSER_NOISE = (2, 4, 8, 16)


def parameters_of(model: Any) -> list[Parameter]:
    function = model.forward if isinstance(model, nn.Module) else model
    if schema := getattr(function, "schema", None):  # TorchScript
        return [
            Parameter(
                each.name.replace(".", "_"),
                Parameter.POSITIONAL_OR_KEYWORD,
                default=each.default_value if each.has_default_value() else Parameter.empty,
            )
            for each in schema.arguments
            if each.name != "self"
        ]
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"A model must be a file, a torch module or a function, not {type(model).__name__}."
        ) from error


def _signature(model: Any, card: Card) -> Signature:
    """With names for what `*args` and `**kwargs` are to get."""
    parameters = parameters_of(model)
    kinds = {each.kind for each in parameters}
    named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    if Parameter.VAR_POSITIONAL in kinds and not named:
        names = [feed.name or "condition" for feed in card.feeds] + ["noise"] * bool(card.noise_shape)
        return Signature([Parameter(name, Parameter.POSITIONAL_ONLY) for name in names])
    if Parameter.VAR_KEYWORD in kinds:
        wanted = {feed.name for feed in card.feeds} | {*card.noise_inputs, *dict(card.constants)}
        extra = wanted - {None, *(each.name for each in named)}
        named += [Parameter(name, Parameter.KEYWORD_ONLY) for name in sorted(filter(None, extra))]
    return Signature(named)


class Callee:
    def __init__(self, model: Callable[..., Any], card: Card) -> None:
        self.model, self.card = unwrapped(model), card
        self.signature = _signature(self.model, card)
        parameters = self.signature.parameters
        inputs.require_known(card, list(parameters))
        described = {*(feed.name for feed in card.feeds), *dict(card.constants)}
        free = [name for name in parameters if name not in described]
        needed = [name for name in free if parameters[name].default is Parameter.empty]
        first = min(needed or free, key=lambda name: inputs.named_as_noise(name, card), default=None)
        if inputs.named_as_noise(first or "", card):
            first = next((name for name in free if not inputs.named_as_noise(name, card)), first)
        self.feeds = {feed.name or first or "": feed for feed in card.feeds}
        if "" in self.feeds:
            raise ModelError("The model has no argument left for the covariates that name no input.")
        self.noises = [name for name in needed if name not in self.feeds]
        inputs.require_noise(card, self.noises)
        unset = [name for name in free if parameters[name].default is None and name not in self.feeds]
        optional = [name for name in free if name in card.noise_inputs and name not in needed]
        optional = optional or [name for name in unset if inputs.named_as_noise(name) and "seed" not in name]
        self.unset = [name for name in unset if name not in optional]

        owner = getattr(self.model, "__self__", self.model)
        weights = (
            [each for each in owner.parameters() if each.is_floating_point()] if isinstance(owner, nn.Module) else []
        )
        self.like = weights[0] if weights else torch.zeros(0)  # inputs get its device and precision
        self.noise_shape: tuple[int, ...] = card.noise_shape or ()
        self.layers: dict[nn.Module, bool] = {}
        self.outputs = 1
        if optional and (self.noises or card.noise_shape or card.noise_inputs or not self._draws_its_own()):
            self.noises += optional
        if self.noises and not self.noise_shape:
            self._find_noise_shape()

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        try:
            with own_randomness(seed), borrowed(self.model, self.card) as self.layers:
                yield
        except ModelError:
            raise
        except Exception as error:  # the user's code may raise anything
            raise ModelError(f"The model raised {type(error).__name__}: {first_line(error)}.") from error

    def arguments(self, tiles: np.ndarray) -> dict[str, Tensor]:
        """The condition's parts, and new noise."""
        tensors = {}
        for name, feed in self.feeds.items():
            cells = torch.tensor(inputs.fed(tiles, feed))  # a copy, since a model may change its input
            tensors[name] = cells.flatten(1) if feed.scalar else cells.movedim(1, -1 if self.card.channels_last else 1)
        for name in self.noises:
            normal = torch.randn(len(tiles), *self.noise_shape, device="cpu").numpy()
            tensors[name] = torch.from_numpy(inputs.shaped_noise(normal, self.card))
        return {name: tensor.to(self.like).contiguous() for name, tensor in tensors.items()}

    def call(self, arguments: Mapping[str, Tensor]) -> list[Tensor]:
        bound = self.signature.bind_partial()
        bound.arguments.update({**arguments, **dict(self.card.constants)})
        bound.apply_defaults()
        output = self.model(*bound.args, **bound.kwargs)
        outputs = output._asdict() if hasattr(output, "_asdict") else output
        outputs = outputs if isinstance(outputs, Mapping | tuple | list) else [outputs]
        self.outputs = len(outputs)
        return [each if torch.is_tensor(each) else torch.tensor(np.array(each)) for each in taken(outputs, self.card)]

    def forward(self, tiles: np.ndarray) -> np.ndarray:
        outputs = [
            each.detach().to("cpu", torch.float32, copy=True).numpy() for each in self.call(self.arguments(tiles))
        ]
        return stacked(outputs, self.card, len(tiles))

    def trial(self, seed: int = 0) -> np.ndarray:
        with self.seeded(seed):
            return self.forward(trial_tiles(self.card))

    def _draws_its_own(self) -> bool:
        """A model that makes noise when it is given none knows best what shape and spread that has."""
        try:
            varies = not alike(self.trial(0), self.trial(1))
        except ModelError:
            return False
        return varies and not any(is_dropout(layer) and training for layer, training in self.layers.items())

    def _noise_shapes(self) -> Iterator[tuple[int, ...]]:
        def fields(grids: list[tuple[int, int]], counts: Any) -> list[tuple[int, ...]]:
            return [(*grid, count) if self.card.channels_last else (count, *grid) for grid in grids for count in counts]

        yield from fields(inputs.noise_grids(self.card), range(1, MOST_NOISE_CHANNELS + 1))
        # By now the layers have been met, and their widths hint at the rest.
        widths = [weights.shape[:2] for layer in self.layers for weights in layer.parameters(False) if weights.ndim > 1]
        hints = sorted({size - less for pair in widths for size in pair for less in (0, self.card.channels)})
        sizes = list(
            dict.fromkeys([*VECTOR_SIZES, *range(1, MOST_NOISE_CHANNELS), *(size for size in hints if size > 0)])
        )
        yield from ((size, *ones) for ones in ((), (1, 1)) for size in sizes)
        rows, columns = self.card.shape
        yield from fields([(rows // factor, columns // factor) for factor in COARSER_NOISE], sorted(sizes))

    def _find_noise_shape(self) -> None:
        errors = []
        for self.noise_shape in self._noise_shapes():  # noqa: B020 - each is tried in place
            try:
                self.trial()
                return
            except ModelError as error:
                errors.append(error)
        raise ModelError(
            f"The model fails for every usual shape of noise in '{self.noises[0]}' ({first_line(errors[0])}); "
            "check the card's inputs, or give it noise_shape."
        )
