"""The paired losses of the field network. None rewards it for dropping its noise."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from spatialgan.gan.crops import Crop
from spatialgan.gan.pieces import crps_loss, masked_mean
from spatialgan.models.field_network import Field, FieldGenerator
from spatialgan.models.noise import correlation

# Normal quantiles and their weights. These make the sum a CRPS, but for a little more stress on the tails.
NODES = {-2.3: 0.06, -1.5: 0.13, -0.7: 0.22, 0.0: 0.27, 0.7: 0.22, 1.5: 0.13, 2.3: 0.06}
LAGS = (1, 3)  # cells between the two whose difference is scored
CLASS_LAGS = (1, 2, 4, 7)
HEAP_WEIGHT = 0.3


def surprise(field: Field, crop: Crop) -> Tensor:
    """Minus the log of each observed class's chance."""
    return -(functional.log_softmax(field.centre, 1) * crop.target).sum(1, True)


def quantile_scores(network: FieldGenerator, field: Field, crop: Crop, ends: Sequence[Tensor]) -> Tensor:
    """Each cell's pinball loss at fixed quantiles. `ends` are the bands' floors and ceilings."""
    nodes, weights = (field.centre.new_tensor(list(each)).view(-1, 1, 1, 1, 1) for each in (NODES, NODES.values()))
    errors = (network.at_quantiles(field, nodes).clamp(*ends) - crop.target) / network.regression.error
    pinball = errors.relu() - torch.special.ndtr(nodes) * errors
    return 2 * (weights * pinball).sum(0)


def heap_loss(network: FieldGenerator, field: Field, crop: Crop, ends: Sequence[Tensor]) -> Tensor | float:
    """The log score of lying on the floor or the ceiling. To the CRPS, a drizzle is as good as none."""
    loss: Tensor | float = 0.0
    for end, side in zip(ends, (1, -1), strict=True):
        if end.isfinite().any():
            reach = side * network.quantile_of(field, end.nan_to_num(0, 0, 0))
            on_end = side * (crop.target - end) < 1e-5
            # A logistic curve is close to the normal one, and its tails do not make an outlier's gradient large.
            scores = functional.softplus(1.7 * torch.where(on_end, -reach, reach).clamp(max=10))
            loss = loss + HEAP_WEIGHT * masked_mean(scores * end.isfinite(), crop.mask)
    return loss


def _neighbours(cells: Tensor, lag: int) -> list[tuple[Tensor, Tensor]]:
    return [(cells[..., lag:, :], cells[..., :-lag, :]), (cells[..., lag:], cells[..., :-lag])]


def texture_loss(errors: Tensor, mask: Tensor) -> Tensor:
    """The CRPS of squares' means, of differences between neighbours and between bands. Each counts equally."""
    scores = [crps_loss(errors, 0 * mask, mask, (side,)) for side in (4, 16)]
    for lag in LAGS:
        for (here, there), masks in zip(_neighbours(errors, lag), _neighbours(mask, lag), strict=True):
            scores.append(crps_loss(here - there, 0 * masks[0], masks[0] * masks[1], (1,)))
    if errors.shape[2] > 1:
        for step in range(1, min(errors.shape[2] // 2, 4) + 1):
            scores.append(crps_loss(errors - errors.roll(step, 2), 0 * mask, mask, (1,)))
    stacked = torch.stack(scores)
    return (stacked * (stacked.mean() / (stacked + 1e-9)).detach().clamp(0.3, 5)).mean()


def class_texture_loss(field: Field, members: Tensor, crop: Crop, spacings: tuple[int, ...]) -> Tensor:
    """Its gradient favours finer noise where neighbours share a class too often, and wider noise elsewhere.

    It acts on the logs of the fields' shares, so a field that was shut out early can come back as fast as it went.
    """
    losses, drawn, shares = [], members.detach(), field.mix.detach().square()
    logs = field.mix.log() - field.mix.log().mean(1, True)
    for lag in CLASS_LAGS:
        of_fields = correlation(shares.new_tensor(float(lag)), spacings)[:, None, None]
        closer = (logs * (of_fields - (shares * of_fields).sum(1, True))).sum(1, True)
        pairs = (_neighbours(cells, lag) for cells in (drawn, crop.target, crop.mask, closer))
        for made, observed, masks, both in zip(*pairs, strict=True):
            excess = (made[0] * made[1]).sum(2, True).mean(0) - (observed[0] * observed[1]).sum(1, True)
            losses.append(masked_mean(excess * (both[0] + both[1]), masks[0] * masks[1]))
    loss = torch.stack(losses).mean()
    return loss - loss.detach()
