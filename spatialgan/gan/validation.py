"""Keeping long runs from doing harm."""

import copy

import numpy as np
import torch
from torch import Tensor, nn

from spatialgan.gan.patches import Patches
from spatialgan.models.network import CountGenerator

REVIEW_EVERY = 25
MOST_CELLS = 20_000
PATIENCE = 100  # steps, on top of as many as it took to reach the best
STANDARD_ERRORS = 2.0


class OverfitGuard(nn.Module):
    """Watches the likelihood on the validation squares.

    Once it has clearly worsened, the per-cell distribution goes back to its best weights and stays there,
    while the texture goes on learning.
    """

    best_losses: Tensor
    best_step: Tensor
    frozen: Tensor

    def __init__(self, patches: Patches, network: CountGenerator) -> None:
        super().__init__()
        self.best = copy.deepcopy(network)
        stride = len(patches.validation_rows) // MOST_CELLS + 1
        self.cells = patches.rows(patches.validation_rows[::stride])
        self.squares = patches.validation_squares[::stride]
        self.register_buffer("best_losses", torch.full((self.squares.max(initial=-1) + 1,), torch.inf))
        self.register_buffer("best_step", torch.tensor(0))
        self.register_buffer("frozen", torch.tensor(False))

    @torch.no_grad()
    def review(self, step: int, network: CountGenerator, average: CountGenerator) -> None:
        if self.frozen or step % REVIEW_EVERY or len(self.best_losses) < 2:
            return
        surprise = average.surprise(average.describe(average.hidden(self.cells.features))[0], self.cells.target)
        losses = torch.from_numpy(np.bincount(self.squares, surprise.sum(-1).cpu().numpy())).float()
        worse = losses - self.best_losses
        if worse.sum() < 0:
            self.best.load_state_dict(average.state_dict())
            self.best_losses.copy_(losses)
            self.best_step.fill_(step)
        elif step > 2 * self.best_step + PATIENCE and worse.mean() > STANDARD_ERRORS * worse.std() / len(worse) ** 0.5:
            network.load_state_dict(self.best.state_dict())
            average.load_state_dict(self.best.state_dict())
            self.frozen.fill_(True)
