"""Teaching the field network: by the CRPS for continuous values, and by the likelihood for classes."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spatialgan.data.dataset import Dataset
from spatialgan.data.windows import Window
from spatialgan.gan.crops import Crop, Crops, Grouped
from spatialgan.gan.field_blueprint import design_field
from spatialgan.gan.learner import Forgery, Shown
from spatialgan.gan.optimiser import Optimiser
from spatialgan.gan.pieces import crps_loss, fair_crps, masked_mean
from spatialgan.gan.ridge import fit_local, fit_shared
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.split import Split
from spatialgan.models.field_network import Field, FieldGenerator
from spatialgan.models.noise import tile_noise
from spatialgan.models.regression import Regression

RATE, TEXTURE_RATE, WEIGHT_DECAY = 4e-3, 2e-2, 0.1
MEMBERS, VALIDATION_MEMBERS = 3, 6
VALIDATION_CELLS = 60_000
LAGS = (1, 3)  # cells between the two whose difference is scored
TEXTURE_WEIGHT, HEAP_WEIGHT = 0.15, 0.3
CLASS_SOFTNESS = 0.3
WIDENING = (0.8, 2.0)
PLAIN_SHARE = 0.15  # of the steps, where places have regressions of their own
NEEDED_GAIN = 0.04  # the share of their error that the U-Net must remove on the validation cells, to be used


class FieldLearner:
    def __init__(self, dataset: Dataset, split: Split, settings: TrainSettings, device: torch.device) -> None:
        self.card, architecture = design_field(dataset, split, settings)
        self.crops = crops = Crops(dataset, split, self.card, architecture, settings.conditional, device)
        self.paired, self.conditional = settings.fits_likelihood, settings.conditional
        regression = Regression(architecture).to(device)
        # Without a paired loss, a fitted regression would do the discriminator's work for it.
        fit_shared(regression, crops, self.paired)
        self._local: dict[Window, Tensor] | None = None
        if architecture.places:
            self._local = fit_local(regression, crops, crops.covering(crops.training | crops.validation, 2**62))
            fitted = {"places": True, "patterns": len(regression.patterns)} if self._local else {"places": False}
            architecture = architecture.model_copy(update=fitted)
        self.network = FieldGenerator(architecture).to(device)
        self.network.regression.load_state_dict(regression.state_dict(), strict=False)
        self._validation = crops.grouped(crops.validation, VALIDATION_CELLS)
        self.validation_groups = int(self._validation.groups.max()) + 1 if self._validation else 0
        # Each scene's regression was fitted without it, so for the plain spread all of them are as good as unseen.
        both, plain = crops.training | crops.validation, architecture.places and architecture.bands
        self._refitted = crops.grouped(both, VALIDATION_CELLS) if plain else None
        ends = [
            [
                (end - band.mean) / band.std if end is not None else side * math.inf
                for end, side in ((band.floor, -1), (band.ceiling, 1))
            ]
            for band in architecture.bands
        ]
        self._ends = torch.tensor(ends, device=device).view(-1, 2, 1, 1).unbind(1)

    @torch.no_grad()
    def prepare(self) -> None:
        network = self.network
        for layer in network.down:
            layer.weight.mul_(2)  # so that the signal neither fades nor grows on the way down
        network.distribution.weight.mul_(0.1)
        network.distribution.bias.zero_()
        if not self.conditional:
            network.down[0].weight.zero_()  # the covariates are all 0 in training, so their weights stay 0

    def optimisers(self, body: list[nn.Parameter], texture: list[nn.Parameter]) -> tuple[Optimiser, Optimiser]:
        return Optimiser(body, RATE, 300, momentum=0.9, decay=WEIGHT_DECAY), Optimiser(texture, TEXTURE_RATE, 100, 0.9)

    def _field(self, network: FieldGenerator, crop: Crop, plain: bool = False) -> Field:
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

    def forge(self, random: np.random.Generator, noise: torch.Generator) -> Forgery:
        network, crop = self.network, self.crops.draw(random)
        field = self._field(network, crop, bool(self._refitted) and random.random() < PLAIN_SHARE)
        if self.paired and network.architecture.classes:
            # The texture must not bend the classes' chances, which the likelihood sets.
            members = self._members(network, field._replace(centre=field.centre.detach()), 2, noise)
            loss = masked_mean(_surprise(field, crop), crop.mask) + _class_texture_loss(members, crop)
        else:
            members = self._members(network, field, MEMBERS if self.paired else 1, noise)
            loss = _value_loss((members - crop.target) / network.regression.error, crop.mask) if self.paired else None
            if loss is not None and any(end.isfinite().any() for end in self._ends):
                loss = loss + HEAP_WEIGHT * self._heap_loss(field, crop)
        return Forgery(self._shown(members[0], field, crop), self._shown(crop.target, field, crop), loss)

    def _heap_loss(self, field: Field, crop: Crop) -> Tensor:
        """The log score of lying on the floor or the ceiling. To the CRPS, a drizzle is as good as none."""
        losses = []
        for end, side in zip(self._ends, (1, -1), strict=True):
            if end.isfinite().any():
                reach = side * self.network.quantile_of(field, end.nan_to_num(0, 0, 0))
                on_end = side * (crop.target - end) < 1e-5
                # A logistic curve is close to the normal one, and its tails do not make an outlier's gradient large.
                surprise = functional.softplus(1.7 * torch.where(on_end, -reach, reach).clamp(max=10))
                losses.append(masked_mean(surprise * end.isfinite(), crop.mask))
        return torch.stack(losses).sum()

    @torch.no_grad()
    def real(self, random: np.random.Generator) -> Shown:
        crop = self.crops.draw(random)
        if not self.paired:
            return Shown(crop.target, crop.condition, crop.mask)
        return self._shown(crop.target, self._field(self.network, crop), crop)

    def paired_loss(self, random: np.random.Generator, noise: torch.Generator) -> Tensor:
        loss = self.forge(random, noise).paired_loss
        assert loss is not None
        return loss

    def validate(self, average: nn.Module) -> Tensor:
        assert isinstance(average, FieldGenerator) and self._validation
        held, crop = self._validation, self._validation.crop
        average.widening.fill_(1)
        average.trusted.fill_(True)
        field = self._field(average, crop)
        if average.architecture.classes:
            return held.sums(_surprise(field, crop))[:, 0].cpu()
        if self._refitted:
            own, linear = (held.sums((part - crop.target).abs()).sum() for part in (field.centre, field.level))
            if own > (1 - NEEDED_GAIN) * linear:
                average.trusted.fill_(False)
                field = self._field(average, crop)
        judged = held if average.trusted or not self._refitted else self._refitted
        errors = self._errors(average, field if judged is held else self._field(average, judged.crop), judged.crop)
        # Widening a band that has a floor or a ceiling would move its mean.
        unbounded = self._ends[0].isinf() & self._ends[1].isinf()
        average.widening.copy_(torch.where(unbounded, _widening(errors, judged)[:, None, None], 1))
        errors = self._errors(average, field._replace(slopes=field.slopes * average.widening[:, None]), crop)
        return held.sums(fair_crps(errors)).sum(1).cpu()

    def _errors(self, network: FieldGenerator, field: Field, crop: Crop) -> Tensor:
        members = self._members(network, field, VALIDATION_MEMBERS, torch.Generator().manual_seed(0))
        return (members - crop.target) / network.regression.error


def _surprise(field: Field, crop: Crop) -> Tensor:
    return -(functional.log_softmax(field.centre, 1) * crop.target).sum(1, True)


def _neighbours(cells: Tensor, lag: int) -> list[tuple[Tensor, Tensor]]:
    return [(cells[..., lag:, :], cells[..., :-lag, :]), (cells[..., lag:], cells[..., :-lag])]


def _value_loss(errors: Tensor, mask: Tensor) -> Tensor:
    """The CRPS of cells and of squares, and for the texture that of differences, each of which counts equally."""
    none = torch.zeros_like(mask)
    of_cells = crps_loss(errors, none, mask, (1,))
    loss = of_cells + TEXTURE_WEIGHT * 2 * crps_loss(errors, none, mask, (4, 16))
    for lag in LAGS:
        for (here, there), masks in zip(_neighbours(errors, lag), _neighbours(mask, lag), strict=True):
            both = masks[0] * masks[1]
            of_steps = crps_loss(here - there, 0 * both, both, (1,))
            loss = loss + TEXTURE_WEIGHT / 2 * of_steps * (of_cells / (of_steps + 1e-9)).detach().clamp(0.1, 10)
    return loss


def _class_texture_loss(members: Tensor, crop: Crop) -> Tensor:
    """The CRPS of how often neighbours share a class, in squares of 8 cells."""
    losses = []
    for lag in LAGS:
        pairs = (_neighbours(cells, lag) for cells in (members, crop.target, crop.mask))
        for made, observed, masks in zip(*pairs, strict=True):
            alike = [(here * there).sum(-3, True) for here, there in (made, observed)]
            losses.append(crps_loss(alike[0], alike[1], masks[0] * masks[1], (8,)))
    return torch.stack(losses).mean()


def _widening(errors: Tensor, cells: Grouped) -> Tensor:
    """For each band, the factor that makes the spread equal the error, drawn towards 1 as far as it is uncertain."""
    variance = cells.sums(errors.var(0))
    squared = cells.sums(errors.mean(0).square()) - variance / len(errors)
    logs = (squared.sum(0).clamp(min=1e-9) / variance.sum(0).clamp(min=1e-9)).log() / 2
    doubt = (squared / squared.sum(0).clamp(min=1e-9) - variance / variance.sum(0).clamp(min=1e-9)).square().sum(0) / 4
    return (logs * logs.square() / (logs.square() + doubt + 1e-12)).exp().clamp(*WIDENING)
