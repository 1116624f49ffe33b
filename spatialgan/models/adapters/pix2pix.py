"""The U-Net and ResNet generators of pix2pix, run straight from their weights. The keys give the architecture."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spatialgan.errors import ModelError, NotAGeneratorError
from spatialgan.models.adapters.about import EXPORT_RECIPE, About, Runner
from spatialgan.models.adapters.weights import AVERAGED, Checkpoint
from spatialgan.models.card import Card

U_NET_KEY, RESNET_KEY = "model.model.1.model.1.weight", "model.4.weight"
FIRST_DROPOUT_DEPTH = 4
DISCRIMINATOR_KEY = re.compile(r"(?i:discriminator|critic|(^|\.)disc\.)|(^|\.)(net_?)?D(_\w+)?\.")


@dataclass(frozen=True)
class _Pass:
    """One run's weights, mode and noise."""

    weights: dict[str, Tensor]
    stored_statistics: bool
    dropout: bool
    skip_first: bool
    random: torch.Generator

    def convolve(self, cells: Tensor, layer: str, stride: int = 1, padding: int = 0) -> Tensor:
        return functional.conv2d(
            cells, self.weights[f"{layer}.weight"], self.weights.get(f"{layer}.bias"), stride, padding
        )

    def enlarge(self, cells: Tensor, layer: str) -> Tensor:
        kernel = self.weights[f"{layer}.weight"]
        return functional.conv_transpose2d(cells, kernel, self.weights.get(f"{layer}.bias"), 2, 1, kernel.shape[-1] % 2)

    def normalise(self, cells: Tensor, after: str) -> Tensor:
        """The layer that follows the convolution `after`. Only convolutions before an instance norm have a bias."""
        stem, index = after.rsplit(".", 1)
        scale, shift, mean, variance = (
            self.weights.get(f"{stem}.{int(index) + 1}.{part}")
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        if scale is not None and mean is not None and self.stored_statistics:
            return functional.batch_norm(cells, mean, variance, scale, shift)
        if scale is None and f"{after}.bias" not in self.weights:
            return cells
        # pix2pix runs batch norm on each tile's own statistics, which is what an instance norm does.
        return functional.instance_norm(cells, weight=scale, bias=shift)

    def drop(self, cells: Tensor) -> Tensor:
        return cells * 2 * (torch.rand(cells.shape, generator=self.random) < 0.5) if self.dropout else cells

    def u_net(self, cells: Tensor) -> Tensor:
        inner = self._level(self.convolve(cells, "model.model.0", 2, 1), "model.model.1.model", 1)
        return self.enlarge(inner.relu(), "model.model.3").tanh()

    def _level(self, cells: Tensor, block: str, depth: int) -> Tensor:
        inner = self.convolve(functional.leaky_relu(cells, 0.2), f"{block}.1", 2, 1)
        if f"{block}.3.weight" in self.weights:
            result = self.normalise(self.enlarge(inner.relu(), f"{block}.3"), f"{block}.3")
        else:
            inner = self._level(self.normalise(inner, f"{block}.1"), f"{block}.3.model", depth + 1)
            result = self.normalise(self.enlarge(inner.relu(), f"{block}.5"), f"{block}.5")
            result = self.drop(result) if depth >= FIRST_DROPOUT_DEPTH else result
        return torch.cat([cells, result] if self.skip_first else [result, cells], 1)

    def resnet(self, cells: Tensor) -> Tensor:
        first, *middle, last = _convolutions(self.weights, "model")
        blocks = sorted(
            {int(found[1]) for key in self.weights if (found := re.match(r"model\.(\d+)\.conv_block", key))}
        )
        cells = self.normalise(self.convolve(_mirror(cells, 3), first), first).relu()
        for layer in middle[: len(middle) // 2]:
            cells = self.normalise(self.convolve(cells, layer, 2, 1), layer).relu()
        for block in blocks:
            one, two = _convolutions(self.weights, f"model.{block}.conv_block")
            mode = "constant" if one.endswith(".0") else "reflect"
            change = self.drop(self.normalise(self.convolve(_mirror(cells, 1, mode), one), one).relu())
            cells = cells + self.normalise(self.convolve(_mirror(change, 1, mode), two), two)
        for layer in middle[len(middle) // 2 :]:
            cells = self.normalise(self.enlarge(cells, layer), layer).relu()
        return self.convolve(_mirror(cells, 3), last).tanh()


def _mirror(cells: Tensor, width: int, mode: str = "reflect") -> Tensor:
    return functional.pad(cells, (width,) * 4, mode)


def _convolutions(weights: dict[str, Tensor], stem: str) -> list[str]:
    found = [
        re.fullmatch(rf"{re.escape(stem)}\.(\d+)\.weight", key) for key, tensor in weights.items() if tensor.ndim == 4
    ]
    return [f"{stem}.{index}" for index in sorted(int(match[1]) for match in found if match)]


class Pix2Pix:
    def __init__(self, checkpoint: Checkpoint, name: str) -> None:
        resnets = [
            prefix
            for prefix in checkpoint.prefixes(RESNET_KEY)
            if any(".conv_block." in key for key in checkpoint.under(f"{prefix}model"))
        ]
        prefixes = checkpoint.prefixes(U_NET_KEY) or resnets
        if not prefixes:
            if _is_discriminator(checkpoint):
                raise NotAGeneratorError(f"{name} is a discriminator.")
            raise ModelError(
                f"{name} holds weights for an architecture other than pix2pix's U-Net or ResNet "
                f"(its first key is '{next(iter(checkpoint.tensors)):.60}'). {EXPORT_RECIPE}"
            )
        if len(prefixes) > 1:
            raise ModelError(
                f"{name} holds several generators ({', '.join(prefixes)}); save the wanted one's state_dict alone."
            )
        self.prefix = prefixes[0]
        self.weights = {
            key: tensor.to(
                torch.float32, memory_format=torch.channels_last if tensor.ndim == 4 else torch.preserve_format
            )
            for key, tensor in checkpoint.under(self.prefix).items()
            if key.startswith("model.")
        }
        self.is_u_net = U_NET_KEY in self.weights
        self.depth = max(key.count("model.") for key in self.weights) - 1 if self.is_u_net else 2
        dropout = None
        if not self.is_u_net:
            block = next(key for key in self.weights if ".conv_block." in key).split(".conv_block.")[0]
            dropout = _convolutions(self.weights, f"{block}.conv_block")[1].endswith((".6", ".4"))
        self.about = About(
            kind="pix2pix U-Net" if self.is_u_net else "pix2pix ResNet",
            channels=(self.weights["model.model.0.weight" if self.is_u_net else "model.1.weight"].shape[1],),
            tile=2**self.depth if self.is_u_net else None,
            tanh=True,
            dropout=self.is_u_net or dropout,
            step=checkpoint.step,
        )

    def bind(self, card: Card) -> tuple[Runner, list[str]]:
        if card.channels != self.about.channels[0]:
            raise ModelError(
                f"The card lists {card.channels} channels, but the network takes {self.about.channels[0]}."
            )
        if card.tile % 2**self.depth:
            raise ModelError(
                f"This {self.about.kind} needs a tile that is a multiple of {2**self.depth}, not {card.tile}."
            )
        dropout = bool(card.dropout) if self.is_u_net else bool(self.about.dropout) and card.dropout is not False
        statistics = "stored batch statistics" if card.mode == "eval" else "each tile's own statistics"
        assumed = [f"It was run as a {self.about.kind}, with dropout {'on' if dropout else 'off'} and {statistics}."]
        if self.prefix:
            assumed.append(
                f"The {'averaged ' if AVERAGED.search(self.prefix) else ''}weights under '{self.prefix}' were used."
            )

        @torch.inference_mode()
        def run(tiles: np.ndarray, seed: int, draws: int) -> np.ndarray:
            once = _Pass(
                self.weights,
                card.mode == "eval",
                dropout,
                card.skip_order != "skip-last",
                torch.Generator().manual_seed(seed),
            )
            forward: Callable[[Tensor], Tensor] = once.u_net if self.is_u_net else once.resnet
            repeated = torch.from_numpy(tiles).repeat(draws if dropout else 1, 1, 1, 1)
            batches = repeated.contiguous(memory_format=torch.channels_last).split(max(2, 2**16 // card.tile**2))
            results = torch.cat([forward(batch) for batch in batches]).unflatten(0, (-1, len(tiles)))
            return results.expand(draws, -1, -1, -1, -1).numpy()

        return run, assumed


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
