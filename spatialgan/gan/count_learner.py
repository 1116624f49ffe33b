"""Teaching the count network."""

import numpy as np
import torch
from torch import Tensor, nn

from spatialgan.data.dataset import Dataset
from spatialgan.gan.calibration import Calibration
from spatialgan.gan.design import Design
from spatialgan.gan.learner import Forgery, Shown
from spatialgan.gan.likelihood import likelihood_loss
from spatialgan.gan.optimiser import Optimiser
from spatialgan.gan.patches import BATCH, PATCH, Batch, Patches
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.split import Split
from spatialgan.models.architecture import Architecture
from spatialgan.models.network import CountGenerator
from spatialgan.models.noise import tile_noise

RATE, WEIGHT_DECAY = 1e-2, 0.7
JITTER_PER_CHANNEL, MOST_JITTER = 40.0, 0.5
FIRST_TEXTURE = (0.0, -0.7, -2.0, -3.0)  # log shares of the noise fields
VALIDATION_CELLS = 20_000


class CountLearner:
    memorises = False

    def __init__(
        self, dataset: Dataset, split: Split, design: Design, settings: TrainSettings, device: torch.device
    ) -> None:
        card, architecture, maps, _ = design
        assert isinstance(architecture, Architecture)
        self.network = CountGenerator(architecture).to(device)
        self.patches = patches = Patches(dataset, split, card, maps, self.network, settings.conditional)
        # Wide means can serve as an address. The fewer occupied cells there are per channel, the more they are blurred.
        self.jitter = min(MOST_JITTER, JITTER_PER_CHANNEL * card.channels / max(patches.occupied_cells, 1))
        self.jitter *= settings.conditional
        self.conditional = settings.conditional
        stride = len(patches.validation_rows) // VALIDATION_CELLS + 1
        self._validation = patches.rows(patches.validation_rows[::stride])
        self._squares, self._weights = patches.validation_squares[::stride], patches.validation_weights[::stride]
        self.validation_groups = int(self._squares.max(initial=-1)) + 1
        self._calibration = Calibration(patches) if settings.supervised else None

    @torch.no_grad()
    def prepare(self) -> None:
        occupied = (self.patches.target[self.patches.training_rows] > 0).float().mean(0)
        self.network.distribution.bias[: len(occupied)] = torch.logit(occupied, 1e-4)
        if self._calibration:  # a likelihood is slow to take wide noise away, and quick to add it
            self.network.get_parameter("texture.bias").copy_(torch.tensor(FIRST_TEXTURE))
        if not self.conditional:
            self.network.first.weight.zero_()  # its features are all 0 in training, so it stays 0

    def optimisers(self, body: list[nn.Parameter], texture: list[nn.Parameter]) -> tuple[Optimiser, Optimiser]:
        of_body = Optimiser(body, RATE, steady=100, momentum=0.9, decay=WEIGHT_DECAY, spared=self.network.heaping)
        return of_body, Optimiser(texture, RATE)

    def forge(self, random: np.random.Generator, noise: torch.Generator) -> Forgery:
        """Real counts forward, and the gradient of their smooth stand-in backward."""
        network, batch = self.network, self.patches.patches(random)
        cells, mix = network.describe(network.hidden(batch.features))
        fields = [field.to(mix.device) for field in tile_noise((BATCH, network.planes, PATCH, PATCH), noise)]
        sample, smooth = network.values(cells, network.quantiles(mix, fields))
        assert smooth is not None
        real, smooth = self._shown(batch), self._compress(smooth)
        return Forgery(real._replace(sample=self._compress(sample) + smooth - smooth.detach()), real)

    def real(self, random: np.random.Generator) -> Shown:
        return self._shown(self.patches.patches(random))

    def _shown(self, batch: Batch) -> Shown:
        condition = batch.features[..., : self.network.architecture.channels]
        return Shown(self._compress(batch.target), condition.movedim(-1, 1), batch.usable.movedim(-1, 1))

    def _compress(self, values: Tensor) -> Tensor:
        network = self.network
        return torch.log1p(values if network.architecture.whole_numbers else 4 * values / network.typical).movedim(
            -1, 1
        )

    def paired_loss(self, random: np.random.Generator, noise: torch.Generator) -> Tensor:
        return likelihood_loss(self.network, self.patches, self.jitter, random, noise)

    def validate(self, average: nn.Module) -> Tensor:
        assert isinstance(average, CountGenerator)
        cells = average.describe(average.hidden(self._validation.features))[0]
        surprise = average.surprise(cells, self._validation.target).sum(-1).cpu().numpy()
        return torch.from_numpy(np.bincount(self._squares, surprise * self._weights)).float()

    def finish(self, average: nn.Module) -> None:
        assert isinstance(average, CountGenerator)
        if self._calibration:
            self._calibration.apply(average)
