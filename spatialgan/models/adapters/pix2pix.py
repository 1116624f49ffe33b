"""The U-Net and ResNet generators of pix2pix, run straight from their weights.

The keys give most of the architecture. What they leave open is stated, and offered as another mode to be tried.
"""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spatialgan.errors import ModelError, NotAGeneratorError
from spatialgan.models.adapters.about import EXPORT_RECIPE, About, Binding, Mode, Port
from spatialgan.models.adapters.inputs import fed
from spatialgan.models.adapters.pix2pix_layers import FIRST_DROPOUT_DEPTH, Layers, Pass
from spatialgan.models.adapters.running import Runner, batch_size
from spatialgan.models.adapters.weights import Checkpoint, chosen_prefix, prefix_note
from spatialgan.models.card import Card

FIRST_KEY = re.compile(r"(.*\.)??(?:model\.model\.1\.model\.1|model\.\d+\.conv_block\.[01])\.weight")
DISCRIMINATOR_KEY = re.compile(r"(?i:discriminator|critic|(^|\.)disc\.)|(^|\.)(net_?)?D(_\w+)?\.")
GROUPS = (1, 2, 4, 8, 16, 32)

Choices = dict[str, dict[str, Any]]
"""The ways of settling one thing, each by its words, with the usual one first."""


def _plain_weights(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """With spectral and weight norm worked into the kernels, in their old and new spellings."""
    spellings = {"original": "orig", "original0": "g", "original1": "v", "0._u": "u", "0._v": "v"}
    weights = {
        re.sub(r"parametrizations\.weight\.(.+)", lambda part: f"weight_{spellings.get(part[1], part[1])}", key): tensor
        for key, tensor in tensors.items()
    }
    for key in [key.removesuffix("_v") for key in weights if key.endswith(".weight_v")]:
        if f"{key}_g" in weights:
            length, direction = weights.pop(f"{key}_g").float(), weights.pop(f"{key}_v").float()
            axes = [axis for axis in range(direction.ndim) if not length.ndim or length.shape[axis] == 1]
            weights[key] = direction * length / torch.linalg.vector_norm(direction, dim=axes, keepdim=True)
        elif f"{key}_orig" in weights:
            kernel, left, right = (weights.pop(f"{key}_{part}").float() for part in ("orig", "u", "v"))
            # A transposed convolution is normalised over its second axis; the right reading gives the larger value.
            matrices = [each.flatten(1) for each in (kernel, kernel.transpose(0, 1)) if len(each) == len(left)]
            weights[key] = kernel / max(left @ matrix @ right for matrix in matrices)
    return weights


def _choices(layers: Layers) -> Iterator[Choices]:
    if layers.norms_have("running_mean"):
        yield {
            "in train mode (each tile's own statistics)": {"mode": "train"},
            "in eval mode (stored batch statistics)": {"mode": "eval"},
        }
    elif layers.norms_have("weight"):
        widest = max(len(layers.kernel(layer)) for layer in layers.downs)
        yield {"with instance norm": {"norm": "instance"}} | {
            f"with group norm in {groups} group{'s' * (groups > 1)}": {"norm": "group", "norm_groups": groups}
            for groups in GROUPS
            if groups < widest
        }
    else:
        norms: Choices = {"with instance norm": {"norm": "instance"}, "with no normalisation": {"norm": "none"}}
        # pix2pix gives its convolutions a bias only where an instance norm follows.
        usual = list(norms.items())[:: 1 if f"{layers.downs[-1].key}.bias" in layers.weights else -1]
        yield dict(usual) if layers.has_norms else {"with no normalisation": {"norm": "none"}}
    dropouts: Choices = {f"with dropout switched {word}": {"dropout": word == "on"} for word in ("off", "on")}
    if layers.block_dropout:
        yield dict(reversed(dropouts.items()))
    elif layers.is_u_net and len(layers.downs) > FIRST_DROPOUT_DEPTH + 1:
        yield dropouts
    else:
        yield {"with no dropout layers": {"dropout": False}}
    if layers.is_u_net:
        yield {
            "with pix2pix's order of skips": {"skip_order": "skip-first"},
            "with BicycleGAN's order of skips": {"skip_order": "skip-last"},
        }
    elif layers.blocks[0][0].position:
        yield {f"with {padding} padding": {"padding": padding} for padding in ("reflect", "replicate")}
    if not layers.transposed:
        methods = ("bilinear", "nearest") if layers.pads_resized else ("nearest", "bilinear")
        yield {f"with {method} resizing": {"resize": method} for method in (*methods, "bilinear-aligned")}
    finals = {"tanh": "a final tanh", "none": "no final tanh", "sigmoid": "a final sigmoid", "relu": "a final ReLU"}
    yield {f"with {words}": {"activation": activation} for activation, words in finals.items()}


class Pix2Pix:
    def __init__(self, checkpoint: Checkpoint, name: str) -> None:
        self.name, self.checkpoint = name, Checkpoint(_plain_weights(checkpoint.tensors), checkpoint.step)
        matches = filter(None, map(FIRST_KEY.fullmatch, self.checkpoint.tensors))
        self.generators = {prefix: self._layers(prefix) for prefix in dict.fromkeys(each[1] or "" for each in matches)}
        if not self.generators:
            if _is_discriminator(checkpoint):
                raise NotAGeneratorError(f"{name} is a discriminator.")
            raise self._other_architecture(f"its first key is '{next(iter(checkpoint.tensors)):.60}'")
        layers = next(iter(self.generators.values()))
        self.about = About(
            kind="pix2pix U-Net" if layers.is_u_net else "pix2pix ResNet",
            ports=(Port(channels=layers.kernel(layers.first).shape[1]),),
            multiple=2 ** len(layers.downs),
            tanh=True,
            dropout=layers.is_u_net or layers.block_dropout,
            step=checkpoint.step,
            open_choices=True,
        )

    def _other_architecture(self, sign: str) -> ModelError:
        return ModelError(
            f"{self.name} holds weights for an architecture other than pix2pix's U-Net or ResNet ({sign}). "
            f"{EXPORT_RECIPE}"
        )

    def _layers(self, prefix: str) -> Layers:
        weights = {
            key: tensor.to(
                torch.float32, memory_format=torch.channels_last if tensor.ndim == 4 else torch.preserve_format
            )
            for key, tensor in self.checkpoint.under(prefix).items()
            if key.startswith("model.")
        }
        try:
            layers = Layers(weights)
        except (ValueError, IndexError) as error:
            raise self._other_architecture("its blocks hold other layers") from error
        if unknown := layers.unknown_keys():
            raise self._other_architecture(f"it also has '{unknown[0]:.60}'")
        return layers

    def bind(self, card: Card) -> Runner:
        prefix = chosen_prefix(list(self.generators), card, self.name)
        layers = self.generators[prefix]
        _require_shape(layers, card, self.about.kind)
        settled: dict[str, Any] = {}
        used, modes = [], []
        for choices in _choices(layers):
            key = next(iter(next(iter(choices.values()))))
            stated = (words for words, changes in choices.items() if changes[key] == getattr(card, key))
            words = next(stated, next(iter(choices)))
            if card.norm == "group" and key == "norm":
                groups = card.norm_groups or GROUPS[-1]
                words = f"with group norm in {groups} group{'s' * (groups > 1)}"
            settled |= choices.get(words, {})
            used.append(words)
            modes += [
                Mode(words=f"run {other}", changes=changes) for other, changes in choices.items() if other != words
            ]
        once = Pass(layers, card.model_copy(update=settled), torch.Generator())

        @torch.inference_mode()
        def forward(tiles: np.ndarray) -> np.ndarray:
            cells = torch.from_numpy(fed(tiles, card.feeds[0])).contiguous(memory_format=torch.channels_last)
            return once(cells).numpy()

        assumed = (f"It was run as a {self.about.kind}, {', '.join(used[:-1])} and {used[-1]}.", *prefix_note(prefix))
        return Runner(
            card,
            forward,
            lambda seed: nullcontext(once.random.manual_seed(seed)),
            Binding(assumed=assumed, modes=tuple(modes)),
            batch_size(card),
            random=bool(once.card.dropout or card.noise_channels),
        )


def _require_shape(layers: Layers, card: Card, kind: str) -> None:
    channels, multiple = layers.kernel(layers.first).shape[1], 2 ** len(layers.downs)
    if card.channels != channels:
        raise ModelError(f"The card lists {card.channels} channels, but the network takes {channels}.")
    if len(card.feeds) > 1 or card.feeds[0].factor > 1 or card.feeds[0].scalar:
        raise ModelError(f'A {kind} takes one input on the output\'s grid; give a coarse one upsample = "nearest".')
    if any(side % multiple for side in card.shape):
        raise ModelError(f"This {kind} needs a tile that is a multiple of {multiple}, not {card.tile}.")


def _is_discriminator(checkpoint: Checkpoint) -> bool:
    """By its keys' names, or as a PatchGAN: a plain chain of convolutions that ends in one score."""
    kernels = {key: tensor for key, tensor in checkpoint.tensors.items() if tensor.ndim == 4 and "weight" in key}
    if kernels and all(DISCRIMINATOR_KEY.search(key) for key in kernels):
        return True
    chain = [re.fullmatch(r"(?:.*\.)?(model|net)\.(\d+)\.weight(?:_orig)?", key) for key in kernels]
    if len(chain) < 3 or not all(chain):
        return False
    shapes = [kernels[match[0]].shape for match in sorted(filter(None, chain), key=lambda match: int(match[2]))]
    widening = all(before[0] == after[1] and before[0] <= after[0] for before, after in pairwise(shapes[:-1]))
    return (
        widening
        and shapes[-1][0] == 1
        and {shape[-1] for shape in shapes} == ({4} if chain[0] and chain[0][1] == "model" else {1})
    )
