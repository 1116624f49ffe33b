"""Teaching the field network: by the CRPS for continuous values, and by the likelihood for classes."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spatialgan.data.dataset import Dataset
from spatialgan.data.windows import Window
from spatialgan.gan.calibration import LAGS, roughness, solved
from spatialgan.gan.crops import Crop, Crops, Grouped
from spatialgan.gan.design import Design
from spatialgan.gan.field_losses import class_texture_loss, heap_loss, quantile_scores, surprise, texture_loss
from spatialgan.gan.learner import Forgery, Shown
from spatialgan.gan.optimiser import Optimiser
from spatialgan.gan.pieces import masked_mean
from spatialgan.gan.ridge import fit_local, fit_shared
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.split import Split
from spatialgan.models.architecture import FieldArchitecture
from spatialgan.models.field_network import Field, FieldGenerator
from spatialgan.models.noise import tile_noise
from spatialgan.models.regression import Regression

RATE, TEXTURE_RATE, WEIGHT_DECAY = 6e-3, 4e-2, 0.1
VALIDATION_MEMBERS = 6
VALIDATION_CELLS = 60_000
CLASS_SOFTNESS = 0.3
WIDENING = (0.6, 2.0)
PLAIN_SHARE = 0.2  # of the steps, for as long as the U-Net has not beaten the places' own regressions
NEEDED_GAIN = 0.04  # the share of their error that the U-Net must remove on the validation cells, to be used


class FieldLearner:
    memorises = True

    def __init__(
        self, dataset: Dataset, split: Split, design: Design, settings: TrainSettings, device: torch.device
    ) -> None:
        card, architecture, maps, resumed = design
        assert isinstance(architecture, FieldArchitecture)
        self.crops = crops = Crops(dataset, split, card, architecture, maps, settings.conditional, device)
        self.paired, self.conditional = settings.fits_likelihood, settings.conditional
        regression = Regression(architecture).to(device)
        # Without a paired loss, a fitted regression would do the discriminator's work for it.
        fit_shared(regression, crops, self.paired)
        self._local: dict[Window, Tensor] | None = None
        if architecture.places:
            self._local = fit_local(
                regression, crops, crops.covering(crops.training | crops.validation, 2**62), resumed
            )
            fitted = {"places": True, "patterns": len(regression.patterns)} if self._local else {"places": False}
            architecture = architecture if resumed else architecture.model_copy(update=fitted)
        self.network = FieldGenerator(architecture).to(device)
        if not resumed:
            self.network.regression.load_state_dict(regression.state_dict(), strict=False)
        self._validation = crops.grouped(crops.validation, VALIDATION_CELLS)
        self.validation_groups = int(self._validation.groups.max()) + 1 if self._validation else 0
        # Each scene's regression was fitted without it, so for the plain spread all of them are as good as unseen.
        # That spread is the same in all weathers, which does not suit a band with dry and wet parts.
        plain = architecture.places and architecture.bands and not any(band.heaped for band in architecture.bands)
        self._seen = crops.grouped(crops.training | crops.validation, VALIDATION_CELLS)
        self._refitted = self._seen if plain else None
        ends = [
            [
                (end - band.mean) / band.std if end is not None else side * math.inf
                for end, side in ((band.floor, -1), (band.ceiling, 1))
            ]
            for band in architecture.bands
        ]
        self._ends = torch.tensor(ends, device=device).view(-1, 2, 1, 1).unbind(1)
        heaped = torch.tensor([band.heaped for band in architecture.bands], dtype=torch.bool, device=device).view(
            -1, 1, 1
        )
        self._heaps = [torch.where(heaped, end, side * math.inf) for end, side in zip(self._ends, (-1, 1), strict=True)]

    @torch.no_grad()
    def prepare(self) -> None:
        network = self.network
        kernels = [weights for weights in network.down.parameters() if weights.ndim > 1]
        for weights in kernels:
            weights.mul_(2)  # so that the signal neither fades nor grows on the way down
        network.distribution.weight.mul_(0.1)
        network.get_parameter("distribution.bias").zero_()
        if not self.conditional:
            kernels[0].zero_()  # the covariates are all 0 in training, so their weights stay 0

    def optimisers(self, body: list[nn.Parameter], texture: list[nn.Parameter]) -> tuple[Optimiser, Optimiser]:
        return Optimiser(body, RATE, 300, 0.9, WEIGHT_DECAY, orthogonal=True), Optimiser(
            texture, TEXTURE_RATE, 100, 0.9
        )

    def _field(self, network: FieldGenerator, crop: Crop, plain: bool | None = None) -> Field:
        local = torch.stack([self._local[window] for window in crop.windows]) if self._local else None
        return network.field(crop.condition, local=local, plain=plain)

    def _members(self, network: FieldGenerator, field: Field, count: int, noise: torch.Generator) -> Tensor:
        """Draws in the terms of `Crop.target`. Classes are exact forward, and soft backward."""
        fields = tile_noise((count, *field.centre.shape), noise, network.spacings)
        quantiles = network.quantiles(field, [each.to(field.centre.device) for each in fields])
        if network.architecture.bands:
            return network.standardised(field, quantiles).clamp(*self._ends)
        scores = network.class_scores(field, quantiles)
        soft = torch.softmax(scores / CLASS_SOFTNESS, 2)
        return (scores == scores.amax(2, True)).float() + soft - soft.detach()

    def _shown(self, values: Tensor, field: Field, crop: Crop) -> Shown:
        if self.network.architecture.bands:
            values = (values - field.level) / self.network.regression.error
        return Shown(values, crop.condition.clamp(-6, 6), crop.mask)

    def _look(self, random: np.random.Generator) -> tuple[Field, Crop]:
        crop = self.crops.draw(random)
        plain = bool(self._refitted) and not self.network.trusted and random.random() < PLAIN_SHARE
        return self._field(self.network, crop, plain), crop

    def forge(self, random: np.random.Generator, noise: torch.Generator) -> Forgery:
        field, crop = self._look(random)
        fake = self._shown(self._members(self.network, field, 1, noise)[0], field, crop)
        return Forgery(
            fake, self._shown(crop.target, field, crop), self._loss(field, crop, noise) if self.paired else None
        )

    def paired_loss(self, random: np.random.Generator, noise: torch.Generator) -> Tensor:
        return self._loss(*self._look(random), noise)

    def _loss(self, field: Field, crop: Crop, noise: torch.Generator) -> Tensor:
        """Each cell's own distribution is scored exactly. Draws teach only the texture, which must not bend it."""
        network = self.network
        members = self._members(
            network, field._replace(centre=field.centre.detach(), slopes=field.slopes.detach()), 2, noise
        )
        if network.architecture.classes:
            return masked_mean(surprise(field, crop), crop.mask) + class_texture_loss(
                field, members, crop, network.spacings
            )
        texture = texture_loss((members - crop.target) / network.regression.error, crop.mask)
        of_cells = masked_mean(quantile_scores(network, field, crop, self._ends), crop.mask)
        return of_cells + heap_loss(network, field, crop, self._heaps) + texture

    @torch.no_grad()
    def real(self, random: np.random.Generator) -> Shown:
        crop = self.crops.draw(random)
        if not self.paired:
            return Shown(crop.target, crop.condition, crop.mask)
        return self._shown(crop.target, self._field(self.network, crop), crop)

    def validate(self, average: nn.Module) -> Tensor:
        assert isinstance(average, FieldGenerator) and self._validation
        held, crop = self._validation, self._validation.crop
        average.widening.fill_(1)
        average.trusted.fill_(True)
        field = self._field(average, crop)
        if average.architecture.classes:
            return held.sums(surprise(field, crop))[:, 0].cpu()
        losses, judged = held.sums(quantile_scores(average, field, crop, self._ends)).sum(1), held
        if self._refitted:
            plain = self._field(average, crop, plain=True)
            own, linear = (held.sums((each.centre - crop.target).abs()).sum() for each in (field, plain))
            if own > (1 - NEEDED_GAIN) * linear:
                average.trusted.fill_(False)
                judged, field = self._refitted, self._field(average, self._refitted.crop)
            self.network.trusted.copy_(average.trusted)
        members = self._members(average, field, VALIDATION_MEMBERS, torch.Generator().manual_seed(0))
        widening = _widening((members - judged.crop.target) / average.regression.error, judged)
        # It would move the mean of a band that heaps up on a floor or a ceiling.
        heaped = self._heaps[0].isfinite() | self._heaps[1].isfinite()
        average.widening.copy_(torch.where(heaped, 1, widening[:, None, None]))
        return losses.cpu()

    @torch.no_grad()
    def finish(self, average: nn.Module) -> None:
        """Tilt the noise towards fine or wide grains, until the samples' departures are as smooth as the data's."""
        assert isinstance(average, FieldGenerator)
        if not (self.paired and self._seen):
            return
        crop, tilt = self._seen.crop, torch.linspace(0, 1, len(average.spacings)).to(average.widening)
        field = self._field(average, crop)
        usual = field.centre.clamp(*self._ends) if average.architecture.bands else field.centre.softmax(1)

        def smoothness(values: Tensor) -> Tensor:
            departures, mask = ((values - usual) / average.regression.error).movedim(1, -1), crop.mask.movedim(1, -1)
            near, *far = (roughness(departures, mask, lag, 2) for lag in LAGS if lag < min(self.crops.shape))
            return torch.log(torch.stack(far).mean() / near).view(1)

        def of_draws(shift: Tensor) -> Tensor:
            mix = functional.normalize(field.mix * (shift * tilt / 2).exp()[:, None, None], dim=1)
            return smoothness(self._members(average, field._replace(mix=mix), 1, torch.Generator().manual_seed(0))[0])

        average.get_parameter("texture.bias").add_(tilt * solved(of_draws, smoothness(crop.target), "tilt", doubt=0.01))


def _widening(errors: Tensor, cells: Grouped) -> Tensor:
    """For each band, the factor that makes the spread equal the error, drawn towards 1 as far as it is uncertain."""
    variance = cells.sums(errors.var(0))
    squared = cells.sums(errors.mean(0).square()) - variance / len(errors)
    logs = (squared.sum(0).clamp(min=1e-9) / variance.sum(0).clamp(min=1e-9)).log() / 2
    doubt = (squared / squared.sum(0).clamp(min=1e-9) - variance / variance.sum(0).clamp(min=1e-9)).square().sum(0) / 4
    return (logs * logs.square() / (logs.square() + doubt + 1e-12)).exp().clamp(*WIDENING)
