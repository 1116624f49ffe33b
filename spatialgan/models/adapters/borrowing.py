"""Running the user's own live modules, and leaving no trace on them or on the random generators."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

from spatialgan.models.card import Card


def is_dropout(layer: nn.Module) -> bool:
    return "Dropout" in getattr(layer, "original_name", type(layer).__name__)  # a scripted layer has the former


def keeps_statistics(layer: nn.Module) -> bool:
    return getattr(layer, "running_mean", None) is not None


def unwrapped(model: Any) -> Any:
    """Without the wrappers that spread or compile a module, which hide its arguments."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if isinstance(model, nn.Module) and hasattr(model, "_orig_mod") else model


@contextmanager
def own_randomness(seed: int) -> Iterator[None]:
    """A model may draw from any of three global generators; all are seeded, and put back afterwards."""
    with torch.random.fork_rng(), ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        torch.manual_seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        random.seed(seed)
        yield


@contextmanager
def borrowed(model: Any, card: Card) -> Iterator[dict[nn.Module, bool]]:
    """Put every layer that `model` calls in the card's mode, on copies of its buffers.

    Yields the layers met so far, each with whether it runs in train mode. Copying the whole module instead would
    double its memory, fail on spectral and weight norm, and miss the modules that a plain function calls.
    """
    layers: dict[nn.Module, bool] = {}
    thread = threading.get_ident()

    def borrow(module: nn.Module, *_: Any) -> None:
        if module in layers or threading.get_ident() != thread:
            return
        new = [layer for layer in module.modules() if layer not in layers]
        for layer in new:
            undo.callback(setattr, layer, "training", layer.training)
            for name, buffer in list(layer.named_buffers(recurse=False)):
                undo.callback(setattr, layer, name, buffer)
                setattr(layer, name, buffer.clone())
        if card.mode:
            module.train(card.mode == "train")
        # With no dropout layers, the user's own ones may call the function, with their mode.
        own = [layer for layer in new if card.dropout and not type(layer).__module__.startswith("torch.")]
        for layer in [*filter(is_dropout, new)] or [layer for layer in own if not keeps_statistics(layer)]:
            layer.training = layer.training if card.dropout is None else card.dropout
        layers.update({layer: layer.training for layer in new})

    with ExitStack() as undo, torch.no_grad():
        if "torch._dynamo" in sys.modules:  # compiling again for each batch would cost more than it saves
            undo.enter_context(torch.compiler.set_stance("force_eager"))
        if isinstance(owner := getattr(model, "__self__", model), nn.Module):
            borrow(owner)
        else:
            undo.enter_context(nn.modules.module.register_module_forward_pre_hook(borrow))
        yield layers
