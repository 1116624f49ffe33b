"""Keeping long runs from doing harm."""

import copy

import torch
from torch import Tensor, nn

from spatialgan.gan.learner import Learner

REVIEW_EVERY = 25
PATIENCE = 100  # steps, on top of as many as it took to reach the best
STANDARD_ERRORS, CLEAR_GAIN = 2.0, 0.4


class OverfitGuard(nn.Module):
    """Watches the paired loss on the validation cells.

    Once it has clearly worsened or, for a network that could memorise, long ceased to improve, the per-cell
    distribution goes back to its best weights and stays there, while the texture goes on learning.
    """

    best_losses: Tensor
    best_step: Tensor
    frozen: Tensor

    def __init__(self, learner: Learner) -> None:
        super().__init__()
        self.best, self.learner = copy.deepcopy(learner.network), learner
        self.register_buffer("best_losses", torch.full((learner.validation_groups,), torch.inf))
        self.register_buffer("best_step", torch.tensor(0))
        self.register_buffer("frozen", torch.tensor(False))

    @torch.no_grad()
    def review(self, step: int, network: nn.Module, average: nn.Module) -> None:
        if step % REVIEW_EVERY or len(self.best_losses) < 2:
            return
        losses = self.learner.validate(average)
        if self.frozen:
            return
        worse = (losses - self.best_losses).nan_to_num(neginf=-1)
        error, strict = worse.std() / len(worse) ** 0.5, self.learner.memorises
        if worse.mean() < -CLEAR_GAIN * error * strict:
            self.best.load_state_dict(average.state_dict())
            self.best_losses.copy_(losses)
            self.best_step.fill_(step)
        elif step > 2 * self.best_step + PATIENCE and (strict or worse.mean() > STANDARD_ERRORS * error):
            network.load_state_dict(self.best.state_dict())
            average.load_state_dict(self.best.state_dict())
            self.frozen.fill_(True)
