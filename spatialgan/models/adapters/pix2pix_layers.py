"""What the keys of a pix2pix generator show of its layers, and one pass through them."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from spatialgan.models.card import Card

FIRST_DROPOUT_DEPTH = 4
NORM_PARTS = ("weight", "bias", "running_mean", "running_var")
ACTIVATIONS = {"tanh": torch.tanh, "sigmoid": torch.sigmoid, "relu": torch.relu, "none": lambda cells: cells}


class Convolution(NamedTuple):
    key: str
    position: int  # in its Sequential; layers without weights show only as gaps between these
    inner: int  # its position in a Sequential of its own, if it has one
    norm: str  # the key of the layer after it


def convolutions(weights: dict[str, Tensor], stem: str) -> list[Convolution]:
    pattern = re.compile(rf"({re.escape(stem)}\.(\d+)(?:\.(\d+))?)\.weight")
    matches = [pattern.fullmatch(key) for key, tensor in weights.items() if tensor.ndim == 4]
    layers = [Convolution(m[1], int(m[2]), int(m[3] or 0), f"{stem}.{int(m[2]) + 1}") for m in matches if m]
    return sorted(layers, key=lambda layer: layer.position)


def _blocks(weights: dict[str, Tensor], stem: str, name: str) -> list[int]:
    pattern = re.compile(rf"{re.escape(stem)}\.(\d+)\.{name}\.")
    return sorted({int(match[1]) for key in weights if (match := pattern.match(key))})


class Layers:
    """A U-Net's `downs` and `ups` pair off from the outside in; a ResNet has `blocks` between them."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        self.weights = weights
        self.is_u_net = "model.model.0.weight" in weights
        self.blocks: list[list[Convolution]] = []
        self.block_dropout = False
        if self.is_u_net:
            stems = ["model.model"]
            while inner := _blocks(weights, stems[-1], "model"):
                stems.append(f"{stems[-1]}.{inner[0]}.model")
            self.downs, self.ups = zip(*(convolutions(weights, stem) for stem in stems), strict=True)
            self.first, self.last = self.downs[0], self.ups[0]
            self.has_norms = any(stem.endswith(".3.model") for stem in stems)
            self.transposed = len(self.kernel(self.last)) == 2 * len(self.kernel(self.first))
            gap = self.last.position + self.last.inner - 3
        else:
            self.first, *middle, self.last = convolutions(weights, "model")
            places = _blocks(weights, "model", "conv_block")
            self.blocks = [convolutions(weights, f"model.{place}.conv_block") for place in places]
            self.downs, self.ups = tuple(middle[: len(middle) // 2]), tuple(middle[len(middle) // 2 :])
            self.has_norms = self.downs[0].position > 3
            self.transposed = len(self.kernel(self.ups[0])) > self.kernel(self.ups[0]).shape[1]
            gap = self.ups[0].position + self.ups[0].inner - places[-1] - 1
            one, two = self.blocks[0]
            self.block_dropout = two.position - 2 * one.position > 2 + self.has_norms
        self.pads_resized = gap > 1  # a padding layer follows the one that resizes
        self.all = [self.first, *self.downs, *(layer for block in self.blocks for layer in block), *self.ups, self.last]

    def kernel(self, layer: Convolution) -> Tensor:
        return self.weights[f"{layer.key}.weight"]

    def norms_have(self, part: str) -> bool:
        return any(f"{layer.norm}.{part}" in self.weights for layer in self.all)

    def unknown_keys(self) -> list[str]:
        known = {name for layer in self.all for name in (layer.key, layer.norm)}
        return [key for key in self.weights if key.rpartition(".")[0] not in known]


@dataclass(frozen=True)
class Pass:
    """The layers as a card with every choice made says to run them."""

    layers: Layers
    card: Card
    random: torch.Generator

    def __call__(self, cells: Tensor) -> Tensor:
        output = self._level(cells, 0) if self.layers.is_u_net else self._resnet(cells)
        return ACTIVATIONS[self.card.activation or "tanh"](output)

    def _convolve(self, cells: Tensor, layer: Convolution, stride: int = 1, padding: str = "constant") -> Tensor:
        kernel, bias = self.layers.kernel(layer), self.layers.weights.get(f"{layer.key}.bias")
        side = kernel.shape[-1]
        if padding == "constant" and (stride > 1 or side % 2):
            return functional.conv2d(cells, kernel, bias, stride, (side - 1) // 2)
        return functional.conv2d(functional.pad(cells, (side // 2, (side - 1) // 2) * 2, padding), kernel, bias)

    def _enlarge(self, cells: Tensor, layer: Convolution) -> Tensor:
        if self.layers.transposed:
            kernel, bias = self.layers.kernel(layer), self.layers.weights.get(f"{layer.key}.bias")
            return functional.conv_transpose2d(cells, kernel, bias, 2, 1, kernel.shape[-1] % 2)
        method, _, aligned = (self.card.resize or "nearest").partition("-")
        cells = functional.interpolate(cells, scale_factor=2, mode=method, align_corners=bool(aligned) or None)
        return self._convolve(cells, layer, padding="reflect" if self.layers.pads_resized else "constant")

    def _normalise(self, cells: Tensor, after: Convolution) -> Tensor:
        scale, shift, mean, variance = (self.layers.weights.get(f"{after.norm}.{part}") for part in NORM_PARTS)
        if mean is not None and self.card.mode == "eval":
            return functional.batch_norm(cells, mean, variance, scale, shift)
        if self.card.norm == "group":
            return functional.group_norm(cells, math.gcd(self.card.norm_groups or 32, cells.shape[1]), scale, shift)
        # pix2pix runs batch norm on each tile's own statistics, which is what an instance norm does.
        return cells if self.card.norm == "none" else functional.instance_norm(cells, weight=scale, bias=shift)

    def _drop(self, cells: Tensor) -> Tensor:
        return cells * 2 * (torch.rand(cells.shape, generator=self.random) < 0.5) if self.card.dropout else cells

    def _level(self, cells: Tensor, depth: int) -> Tensor:
        down, up = self.layers.downs[depth], self.layers.ups[depth]
        innermost = depth == len(self.layers.downs) - 1
        inner = self._convolve(functional.leaky_relu(cells, 0.2) if depth else cells, down, 2)
        if not innermost:
            inner = self._level(self._normalise(inner, down) if depth else inner, depth + 1)
        result = self._enlarge(inner.relu(), up)
        if not depth:
            return result
        result = self._normalise(result, up)
        result = self._drop(result) if depth >= FIRST_DROPOUT_DEPTH and not innermost else result
        return torch.cat([result, cells] if self.card.skip_order == "skip-last" else [cells, result], 1)

    def _resnet(self, cells: Tensor) -> Tensor:
        layers = self.layers
        cells = self._normalise(self._convolve(cells, layers.first, padding="reflect"), layers.first).relu()
        for layer in layers.downs:
            cells = self._normalise(self._convolve(cells, layer, 2), layer).relu()
        for one, two in layers.blocks:
            padding = (self.card.padding or "reflect") if one.position else "constant"
            change = self._drop(self._normalise(self._convolve(cells, one, padding=padding), one).relu())
            cells = cells + self._normalise(self._convolve(change, two, padding=padding), two)
        for layer in layers.ups:
            cells = self._normalise(self._enlarge(cells, layer), layer).relu()
        return self._convolve(cells, layers.last, padding="reflect")
