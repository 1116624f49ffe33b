"""AdamW through torch's functional form.

`torch.optim.AdamW` imports the compiler at its first use, which measured 0.7 s of CPU in each process with torch 2.13.
That is more than the training that it takes to pass our GAN peers, and every worker of a comparison would pay it.
"""

import math
from collections.abc import Iterable

import torch
from torch import nn
from torch.optim.adamw import adamw

ORTHOGONAL_SIZE = 0.2  # makes such a step about as large as one of Adam's


class Optimiser(nn.Module):
    """Its moments are buffers, so they are saved and restored with everything else.

    The rate holds for `steady` steps and then decays by the step alone, so a run's length never changes its path.
    With `orthogonal`, 3 x 3 kernels follow Muon's rule instead, which `torch.optim.Muon` offers for matrices only.
    """

    def __init__(
        self,
        weights: Iterable[nn.Parameter],
        rate: float,
        steady: int = 400,
        momentum: float = 0.0,
        decay: float = 0.0,
        orthogonal: bool = False,
        spared: nn.Parameter | None = None,  # from the decay
    ) -> None:
        super().__init__()
        self.weights = list(weights)
        self.rate, self.steady, self.momentum, self.decay = rate, steady, momentum, decay
        self.spared = [index for index, each in enumerate(self.weights) if each is spared]
        self.kernels = [index for index, each in enumerate(self.weights) if orthogonal and each.shape[2:] == (3, 3)]
        for index, each in enumerate(self.weights):
            self.register_buffer(f"mean_{index}", torch.zeros_like(each))
            self.register_buffer(f"square_{index}", torch.zeros_like(each))
            self.register_buffer(f"count_{index}", each.new_zeros(()))

    @torch.no_grad()
    def step(self, step: int) -> None:
        """Apply the gradients that there are, and clear them."""
        moved = {index: each.grad for index, each in enumerate(self.weights) if each.grad is not None}
        rate = self.rate * min(1.0, math.sqrt(self.steady / step))
        for index in (index for index in self.kernels if index in moved):
            gradient, mean = moved.pop(index), getattr(self, f"mean_{index}")
            change = _orthogonalised(gradient.lerp(mean.lerp_(gradient, 1 - self.momentum), self.momentum).flatten(1))
            size = ORTHOGONAL_SIZE * math.sqrt(max(change.shape))
            self.weights[index].mul_(1 - rate * self.decay).sub_(change.view_as(mean), alpha=rate * size)
        for index in (index for index in self.spared if index in moved):
            self.weights[index].div_(1 - rate * self.decay)  # which AdamW then undoes
        means, squares, counts = (
            [getattr(self, f"{name}_{index}") for index in moved] for name in ("mean", "square", "count")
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
            lr=rate,
            weight_decay=self.decay,
            eps=1e-8,
            maximize=False,
        )
        for each in self.weights:
            each.grad = None


def _orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """With all singular values near 1, by Newton-Schulz iteration, so that weak directions are learned as fast."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
