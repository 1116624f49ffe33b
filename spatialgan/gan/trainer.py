"""One training step, and all the state that the next one depends on."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spatialgan.data.dataset import Dataset
from spatialgan.data.targets import Count
from spatialgan.gan.count_learner import CountLearner
from spatialgan.gan.design import design_for
from spatialgan.gan.field_learner import FieldLearner
from spatialgan.gan.learner import Learner, Shown
from spatialgan.gan.optimiser import Optimiser
from spatialgan.gan.pieces import ProjectionDiscriminator, masked_mean, mismatch_loss, mismatched
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.split import split_cells
from spatialgan.gan.validation import OverfitGuard
from spatialgan.models.device import best_device
from spatialgan.models.native import NativeNetwork
from spatialgan.models.sampler import Sampler, TrainingRecord

WARM_UP_STEPS = 200  # of the paired loss alone, which is quicker than an adversarial step
ADVERSARIAL_EVERY = 4  # steps after that; more often measured no better
ADVERSARIAL_RATE, DISCRIMINATOR_RATE = 2e-3, 4e-3


class Trainer:
    def __init__(self, dataset: Dataset, settings: TrainSettings, earlier: Sampler | None = None) -> None:
        dataset.require_target()
        self.dataset, self.settings, self.step = dataset, settings, 0
        self.split = split_cells(dataset, settings.holdout, settings.fits_likelihood)
        self.design = design_for(dataset, self.split, settings, earlier)
        device, kind = best_device(), CountLearner if isinstance(dataset.target, Count) else FieldLearner
        self.learner: Learner = kind(dataset, self.split, self.design, settings, device)
        self.network = self.learner.network
        self.discriminator = ProjectionDiscriminator(
            self.network.planes,
            self.network.architecture.channels,
            settings.arrangement,
            settings.projection == "pooled",
        ).to(device)
        self._initialise()
        self.average = copy.deepcopy(self.network).requires_grad_(False)
        self.guard = OverfitGuard(self.learner)

        texture = [*self.network.texture.parameters(), self.network.coupling]
        texture += [weights for name, weights in self.network.named_parameters() if name == "plain"]
        body = [weights for weights in self.network.parameters() if not any(weights is other for other in texture)]
        own = Optimiser(body, ADVERSARIAL_RATE), Optimiser(texture, ADVERSARIAL_RATE)
        own = self.learner.optimisers(body, texture) if settings.fits_likelihood else own
        judge = Optimiser(self.discriminator.parameters(), DISCRIMINATOR_RATE, decay=0.1)
        self.optimisers = {"body": own[0], "texture": own[1], "judge": judge}

    @torch.no_grad()
    def _initialise(self) -> None:
        """From a private random generator, since jobs may share a process."""
        random = torch.Generator().manual_seed(self.settings.seed)
        for layer in (*self.network.modules(), *self.discriminator.modules()):
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
                bound = layer.weight[0].numel() ** -0.5
                for weights in (layer.weight, layer.bias):
                    weights.copy_(torch.empty_like(weights, device="cpu").uniform_(-bound, bound, generator=random))
        for weights in self.network.texture.parameters():
            weights.zero_()
        self.learner.prepare()

    def advance(self) -> dict[str, float]:
        """Take one step, and return its losses and the discriminator's mean scores."""
        self.step += 1
        settings, learner = self.settings, self.learner
        # Seeding every step afresh lets a resumed run repeat an unbroken one.
        random = np.random.default_rng([settings.seed, self.step])
        noise = torch.Generator().manual_seed(int(random.integers(2**62)))
        body, texture, judging = (optimiser.weights for optimiser in self.optimisers.values())
        learning = texture if self.guard.frozen else body + texture
        losses: dict[str, Tensor] = {}

        def learn(loss: Tensor, most: float) -> None:
            loss.backward(inputs=learning)
            # A discriminator that has memorised small data would otherwise pull ever harder.
            nn.utils.clip_grad_norm_(learning, most)

        if not settings.fits_likelihood or (self.step > WARM_UP_STEPS and self.step % ADVERSARIAL_EVERY == 0):
            fake, real, paired = learner.forge(random, noise)
            # Real and fake patches from the same places would leak the condition to a discriminator that is meant not
            # to see it.
            losses = self._adversarial_losses(
                fake, learner.real(random) if settings.arrangement == "generator-only" else real
            )
            losses["discriminator"].backward(inputs=judging, retain_graph=True)
            most = 1.0 if paired is None else 1.0 + settings.paired_weight
            if settings.paired_weight and settings.paired_loss == "l1":
                paired = masked_mean((fake.sample - real.sample).abs(), real.mask)
            if paired is not None:
                losses["paired"] = paired
            learn(losses["generator"] + settings.paired_weight * losses.get("paired", 0), most)
        if settings.fits_likelihood and "paired" not in losses:
            losses["paired"] = learner.paired_loss(random, noise)
            learn(settings.paired_weight * losses["paired"], 1.0 + settings.paired_weight)
        for optimiser in self.optimisers.values():
            optimiser.step(self.step)
        with torch.no_grad():
            for mean, latest in zip(self.average.parameters(), self.network.parameters(), strict=True):
                mean.lerp_(latest, 8 / (self.step + 7))
        self.guard.review(self.step, self.network, self.average)
        return {name: value.item() for name, value in losses.items()}

    def _adversarial_losses(self, fake: Shown, real: Shown) -> dict[str, Tensor]:
        judge, weight = self.discriminator, self.settings.mismatch_weight
        fake_score, features = judge(*fake), judge.look(*real)
        real_score = judge.score(features, real.condition, real.mask)
        other, both = mismatched(real.condition), real.mask * mismatched(real.mask)
        with torch.set_grad_enabled(weight > 0):
            features = judge.look(real.sample, other, real.mask) if judge.concatenates else features
            mismatched_score = judge.score(features, other, both)
        rejections = masked_mean(functional.relu(1 + fake_score), fake.mask) + weight * mismatch_loss(
            mismatched_score, both
        )
        return {
            "discriminator": masked_mean(functional.relu(1 - real_score), real.mask) + rejections / (1 + weight),
            "generator": -masked_mean(fake_score, fake.mask),
            "real": masked_mean(real_score, real.mask),
            "fake": masked_mean(fake_score, fake.mask),
            "mismatched": masked_mean(mismatched_score, both if judge.projects or judge.concatenates else real.mask),
        }

    def generator(self, name: str = "model", note: str = "") -> Sampler:
        """The averaged weights as they stand, as a model of their own."""
        record = TrainingRecord(
            dataset=self.dataset.name,
            bands=self.dataset.bands,
            settings=self.settings.model_dump(exclude={"steps", "seconds"}),
            seen=self.split.seen,
            note=note,
        )
        card = self.design.card.model_copy(update={"arrangement": self.settings.arrangement, "step": self.step})
        finished = copy.deepcopy(self.average)
        self.learner.finish(finished)
        weights = {key: tensor.cpu().numpy() for key, tensor in finished.state_dict().items()}
        network, maps = NativeNetwork(self.average.architecture, weights), self.design.maps
        return Sampler(name, network, card, record, step=self.step, place_maps=maps.maps if maps else None)

    def _parts(self) -> nn.Module:
        parts = {"network": self.network, "average": self.average, "discriminator": self.discriminator}
        return nn.ModuleDict(parts | {"guard": self.guard} | self.optimisers)

    def state(self) -> dict[str, Tensor]:
        tensors = self._parts().state_dict() | {"step": torch.tensor(self.step)}
        return {name: value.cpu().clone(memory_format=torch.contiguous_format) for name, value in tensors.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.step = int(tensors.pop("step"))
        if len(tensors["guard.best_losses"]) != len(self.guard.best_losses):
            # An earlier release studied other parts of a large grid, so its validation losses say nothing here.
            tensors["guard.best_losses"] = self.guard.best_losses
        self._parts().load_state_dict(tensors)
