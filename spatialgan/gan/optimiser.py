"""AdamW through torch's functional form.

`torch.optim.AdamW` imports the compiler at its first use, which measured 0.7 s of CPU in each process with torch 2.13.
That is more than the training that it takes to pass our GAN peers, and every worker of a comparison would pay it.
"""

import math
from collections.abc import Iterable

import torch
from torch import nn
from torch.optim.adamw import adamw


class Optimiser(nn.Module):
    """Its moments are buffers, so they are saved and restored with everything else.

    The rate holds for `steady` steps and then decays by the step alone, so a run's length never changes its path.
    """

    def __init__(
        self, weights: Iterable[nn.Parameter], rate: float, steady: int = 400, momentum: float = 0.0, decay: float = 0.0
    ) -> None:
        super().__init__()
        self.weights = list(weights)
        self.rate, self.steady, self.momentum, self.decay = rate, steady, momentum, decay
        for index, each in enumerate(self.weights):
            self.register_buffer(f"mean_{index}", torch.zeros_like(each))
            self.register_buffer(f"square_{index}", torch.zeros_like(each))
            self.register_buffer(f"count_{index}", each.new_zeros(()))

    @torch.no_grad()
    def step(self, step: int) -> None:
        """Apply the gradients that there are, and clear them."""
        moved = {index: each.grad for index, each in enumerate(self.weights) if each.grad is not None}
        means, squares, counts = (
            [self.get_buffer(f"{name}_{index}") for index in moved] for name in ("mean", "square", "count")
        )
        adamw(
            [self.weights[index] for index in moved],
            list(moved.values()),
            means,
            squares,
            [],
            counts,
            fused=True,
            amsgrad=False,
            beta1=self.momentum,
            beta2=0.99,
            lr=self.rate * min(1.0, math.sqrt(self.steady / step)),
            weight_decay=self.decay,
            eps=1e-8,
            maximize=False,
        )
        for each in self.weights:
            each.grad = None
