"""What the trainer needs of a network and its data. There is one learner for counts, and one for other targets."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from spatialgan.gan.optimiser import Optimiser
from spatialgan.models.field_network import FieldGenerator
from spatialgan.models.network import CountGenerator


class Shown(NamedTuple):
    """Patches as the discriminator takes them, each (patches, channels, rows, columns)."""

    sample: Tensor
    condition: Tensor
    mask: Tensor


class Forgery(NamedTuple):
    fake: Shown
    real: Shown  # from the same places
    paired_loss: Tensor | None = None  # if it came from the same pass through the network


class Learner(Protocol):
    memorises: bool  # the network is able to, so it goes on learning only while that clearly helps

    @property
    def network(self) -> CountGenerator | FieldGenerator: ...

    @property
    def validation_groups(self) -> int:
        """How many nearly independent parts the validation cells have."""

    def prepare(self) -> None:
        """Fit whatever is fitted before the first step, once the weights have their starting values."""

    def optimisers(self, body: list[nn.Parameter], texture: list[nn.Parameter]) -> tuple[Optimiser, Optimiser]:
        """For training with the paired loss."""

    def forge(self, random: np.random.Generator, noise: torch.Generator) -> Forgery: ...

    def real(self, random: np.random.Generator) -> Shown: ...

    def paired_loss(self, random: np.random.Generator, noise: torch.Generator) -> Tensor: ...

    def validate(self, average: nn.Module) -> Tensor:
        """The loss of each validation group. It may also set the network's spread to suit them."""

    def finish(self, average: nn.Module) -> None:
        """Make any last adjustment to a copy of the averaged network, before it is saved."""
