"""One training step, and all the state that the next one depends on."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spatialgan.data.dataset import Dataset
from spatialgan.data.targets import Count
from spatialgan.errors import DataError
from spatialgan.gan.blueprint import design_architecture, design_card
from spatialgan.gan.discriminator import Discriminator, squares
from spatialgan.gan.likelihood import likelihood_loss
from spatialgan.gan.optimiser import Optimiser
from spatialgan.gan.patches import BATCH, PATCH, Batch, Patches
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.split import split_cells
from spatialgan.gan.validation import OverfitGuard
from spatialgan.models.device import best_device
from spatialgan.models.native import NativeNetwork
from spatialgan.models.network import CountGenerator
from spatialgan.models.noise import tile_noise
from spatialgan.models.sampler import Sampler, TrainingRecord

WARM_UP_STEPS = 200  # likelihood alone, which is four times quicker than an adversarial step
LIKELIHOOD_RATE, ADVERSARIAL_RATE, DISCRIMINATOR_RATE = 1e-2, 2e-3, 4e-3
WEIGHT_DECAY = 0.3
JITTER_PER_CHANNEL, MOST_JITTER = 40.0, 0.5


class Trainer:
    def __init__(self, dataset: Dataset, settings: TrainSettings) -> None:
        dataset.require_target()
        if not isinstance(dataset.target, Count):
            raise DataError('Our network makes counts only; set kind = "count" if the target adds up over cells.')
        self.dataset, self.settings, self.step = dataset, settings, 0
        self.split = split_cells(dataset, settings.holdout, settings.fits_likelihood)
        if not dataset.study.mosaic.total[self.split.training].any():
            raise DataError("The whole target lies in held-out cells; train with a hold-out of 0.")
        self.card = design_card(dataset, self.split.training)
        architecture = design_architecture(dataset, self.card, self.split.training)
        self.device = best_device()
        self.network = CountGenerator(architecture)
        self.discriminator = Discriminator(self.network.attributes, self.card.channels, settings)
        self._initialise()
        self.patches = Patches(dataset, self.split, self.card, self.network, settings.conditional)
        self._start_at_the_mean()
        self.average = copy.deepcopy(self.network).requires_grad_(False)
        self.guard = OverfitGuard(self.patches, self.network)
        # Wide means can serve as an address. The fewer occupied cells there are per channel, the more they are blurred.
        self.jitter = min(MOST_JITTER, JITTER_PER_CHANNEL * self.card.channels / max(self.patches.occupied_cells, 1))
        self.jitter *= settings.conditional

        texture = [*self.network.texture.parameters(), self.network.coupling]
        body = [weights for weights in self.network.parameters() if not any(weights is other for other in texture)]
        self.optimisers = {
            "body": Optimiser(body, ADVERSARIAL_RATE),
            "texture": Optimiser(texture, ADVERSARIAL_RATE),
            "judge": Optimiser(self.discriminator.parameters(), DISCRIMINATOR_RATE, decay=0.1),
        }
        if settings.fits_likelihood:
            self.optimisers["body"] = Optimiser(body, LIKELIHOOD_RATE, steady=100, momentum=0.9, decay=WEIGHT_DECAY)
            self.optimisers["texture"] = Optimiser(texture, LIKELIHOOD_RATE)

    def _initialise(self) -> None:
        """From a private random generator, since jobs may share a process."""
        random = torch.Generator().manual_seed(self.settings.seed)
        for layer in (*self.network.modules(), *self.discriminator.modules()):
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
                bound = layer.weight[0].numel() ** -0.5
                nn.init.uniform_(layer.weight, -bound, bound, random)
                nn.init.uniform_(layer.bias, -bound, bound, random)
        nn.init.zeros_(self.network.texture.weight)
        nn.init.zeros_(self.network.texture.bias)
        if not self.settings.conditional:
            nn.init.zeros_(self.network.first.weight)  # its features are all 0 in training, so it stays 0
        self.network.to(self.device)
        self.discriminator.to(self.device)

    @torch.no_grad()
    def _start_at_the_mean(self) -> None:
        occupied = (self.patches.target[self.patches.training_rows] > 0).float().mean(0)
        self.network.distribution.bias[: len(occupied)] = torch.logit(occupied, 1e-4)

    def advance(self) -> dict[str, float]:
        """Take one step, and return its losses and the discriminator's mean scores."""
        self.step += 1
        settings = self.settings
        # Seeding every step afresh lets a resumed run repeat an unbroken one.
        random = np.random.default_rng([settings.seed, self.step])
        noise = torch.Generator().manual_seed(int(random.integers(2**62)))
        body, texture, judging = (optimiser.weights for optimiser in self.optimisers.values())
        learning = texture if self.guard.frozen else body + texture
        losses: dict[str, Tensor] = {}
        if not settings.fits_likelihood or self.step > WARM_UP_STEPS:
            losses = self._adversarial_losses(random, noise)
            losses["discriminator"].backward(inputs=judging, retain_graph=True)
            (losses["generator"] + settings.paired_weight * losses.get("paired", 0)).backward(inputs=learning)
            # A discriminator that has memorised small data would otherwise pull ever harder.
            nn.utils.clip_grad_norm_(learning, 1.0)
        if settings.fits_likelihood:
            losses["paired"] = likelihood_loss(self.network, self.patches, self.jitter, random, noise)
            (settings.paired_weight * losses["paired"]).backward(inputs=learning)
            nn.utils.clip_grad_norm_(learning, 1.0 + settings.paired_weight)
        for optimiser in self.optimisers.values():
            optimiser.step(self.step)
        with torch.no_grad():
            for mean, latest in zip(self.average.parameters(), self.network.parameters(), strict=True):
                mean.lerp_(latest, 8 / (self.step + 7))
        self.guard.review(self.step, self.network, self.average)
        return {name: value.item() for name, value in losses.items()}

    def _generate(self, batch: Batch, noise: torch.Generator) -> Tensor:
        """Real counts forward, and the gradient of their smooth stand-in backward."""
        network = self.network
        cells, mix = network.describe(network.hidden(batch.features))
        fields = [field.to(self.device) for field in tile_noise((BATCH, network.attributes, PATCH, PATCH), noise)]
        sample, smooth = network.values(cells, network.quantiles(mix, fields))
        assert smooth is not None
        smooth = self._compress(smooth)
        return self._compress(sample) + smooth - smooth.detach()

    def _compress(self, values: Tensor) -> Tensor:
        return torch.log1p(values if self.network.architecture.whole_numbers else 4 * values / self.network.typical)

    def _adversarial_losses(self, random: np.random.Generator, noise: torch.Generator) -> dict[str, Tensor]:
        settings, judge = self.settings, self.discriminator
        made = self.patches.patches(random)
        # Real and fake patches from the same places would leak the condition to a discriminator that is meant not
        # to see it.
        real = self.patches.patches(random) if settings.arrangement == "generator-only" else made
        fake, observed = self._generate(made, noise), self._compress(real.target)
        made_condition, condition = (batch.features[..., : self.card.channels] for batch in (made, real))
        fake_score = judge.score(judge.look(fake, made.usable, made_condition), made.usable, made_condition)
        features = judge.look(observed, real.usable, condition)
        real_score = judge.score(features, real.usable, condition)

        # Patches are drawn independently of each other, so rolling the batch gives each a condition from elsewhere.
        other, both = condition.roll(1, 0), real.usable * real.usable.roll(1, 0)
        with torch.set_grad_enabled(settings.mismatch_weight > 0):
            features = judge.look(observed, real.usable, other) if judge.concatenates else features
            mismatched_score = judge.score(features, both, other)

        on_real, on_fake, on_both = (squares(mask) for mask in (real.usable, made.usable, both))
        weight = settings.mismatch_weight
        rejections = _mean(functional.relu(1 + fake_score), on_fake) + weight * _mean(
            functional.relu(1 + mismatched_score), on_both
        )
        losses = {
            "discriminator": _mean(functional.relu(1 - real_score), on_real) + rejections / (1 + weight),
            "generator": -_mean(fake_score, on_fake),
            "real": _mean(real_score, on_real),
            "fake": _mean(fake_score, on_fake),
            "mismatched": _mean(mismatched_score, on_both if settings.arrangement != "generator-only" else on_real),
        }
        if settings.paired_weight and settings.paired_loss == "l1":
            losses["paired"] = _mean((fake - self._compress(made.target)).abs().mean(-1, True), made.usable)
        return losses

    def generator(self, name: str = "model", note: str = "") -> Sampler:
        """The averaged weights as they stand, as a model of their own."""
        settings = self.settings.model_dump(exclude={"steps", "seconds"})
        record = TrainingRecord(
            dataset=self.dataset.name,
            bands=self.dataset.bands,
            settings=settings,
            seen=self.split.seen,
            note=note,
        )
        card = self.card.model_copy(update={"arrangement": self.settings.arrangement, "step": self.step})
        weights = {key: tensor.cpu().numpy().copy() for key, tensor in self.average.state_dict().items()}
        return Sampler(name, NativeNetwork(self.average.architecture, weights), card, record, step=self.step)

    def _parts(self) -> nn.Module:
        parts = {"network": self.network, "average": self.average, "discriminator": self.discriminator}
        return nn.ModuleDict(parts | {"guard": self.guard} | self.optimisers)

    def state(self) -> dict[str, Tensor]:
        tensors = self._parts().state_dict() | {"step": torch.tensor(self.step)}
        return {name: value.cpu().clone(memory_format=torch.contiguous_format) for name, value in tensors.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.step = int(tensors.pop("step"))
        self._parts().load_state_dict(tensors)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1e-6)
