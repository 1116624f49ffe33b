"""Fitting the field network's linear stage by ridge regression."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from spatialgan.data.windows import Window
from spatialgan.gan.crops import Crop, Crops
from spatialgan.models.architecture import MOST_PATTERNS
from spatialgan.models.regression import LEVERAGE_STEP, Regression

SHARED_CELLS = 400_000
SHARED_PENALTY = 1e-5
PENALTIES = (1e-3, 4e-3, 2e-2, 1e-1, 1.0)  # a scene, for terms of unit size
FOLDS = 5
LEAST_MISS = 0.3  # of the usual one, so that no scene counts without bound
PLACES_AT_ONCE = 256
SMALLEST_ERROR = 1e-4
NEEDED_GAIN = 0.03  # the share of the squared error that places' own regressions must remove


def fit_shared(regression: Regression, crops: Crops, fits: bool) -> None:
    """Scale the details and, if it `fits`, solve for the weights that all places share."""
    windows, size = crops.covering(crops.training, SHARED_CELLS), regression.term_count
    moments = torch.zeros((size + len(regression.error),) * 2, dtype=torch.float64)
    for start in range(0, len(windows), 4 * crops.count):
        crop = crops.cut(windows[start : start + 4 * crops.count], crops.training)
        rows = torch.cat([regression.terms(crop.condition), crop.target], 1).movedim(1, -1)[crop.mask[:, 0] > 0]
        moments += rows.cpu().double().T @ rows.cpu().double()
    first_detail = size - len(regression.detail_spread)
    moments /= moments[first_detail - 1, first_detail - 1].clone()  # presence, which counts the cells
    scales = torch.ones(len(moments), dtype=torch.float64)
    scales[first_detail:size] = moments.diagonal()[first_detail:size].sqrt().clamp(min=1e-3)
    regression.detail_spread.copy_(scales[first_detail:size, None, None])
    if fits:
        moments /= torch.outer(scales, scales)
        among, with_target = moments[:size, :size], moments[:size, size:]
        weights = torch.linalg.solve(among + SHARED_PENALTY * torch.eye(size), with_target)
        # A straight line is a poor start for a band that heaps up at an end, as heights and rain do at 0.
        weights[
            :, [plane for plane, band in enumerate(crops.architecture.bands) if band.heaped and not band.coarse]
        ] = 0
        left = moments.diagonal()[size:] - (weights * (2 * with_target - among @ weights)).sum(0)
        regression.shared.copy_(weights.T[..., None, None])
        regression.error.copy_(left.clamp(min=SMALLEST_ERROR**2).sqrt()[:, None, None])


def fit_local(
    regression: Regression, crops: Crops, scenes: Sequence[Window], required: bool
) -> dict[Window, Tensor] | None:
    """Give each place a regression of its own; unless `required`, None if that does not help on unseen scenes.

    Returns each scene's `local_parts` from a fit without it and its neighbours in time. The U-Net learns
    from those, since errors within the fit would teach it too small a spread.
    """
    crop = crops.cut(scenes, crops.training | crops.validation)
    left = (crop.target - functional.conv2d(regression.terms(crop.condition), regression.shared)) * crop.mask
    terms = regression.local_terms(crop.condition).mul_(crop.mask)
    scales = (torch.linalg.vector_norm(terms, dim=(0, 2, 3)) / crop.mask.sum().sqrt()).clamp(min=1e-6)
    scales /= regression.nearness().to(scales.device)
    # (places, scenes, terms) and (places, scenes, planes)
    known, wanted = (_by_place(part) for part in (terms.div_(scales[:, None, None]), left))
    # Scenes count for less where they are hard to predict, such as clear afternoons on a coast.
    rough = _solve_all(known, wanted, PENALTIES[1])[1].permute(1, 2, 0).reshape_as(left).to(left.device)
    misses = functional.avg_pool2d((left - rough).square().mean(1, True), 5, 1, 2).sqrt()
    trust = 1 / (misses + LEAST_MISS * misses.mean(0) + 1e-12)
    roots = _by_place(trust / trust.mean(0)).sqrt()
    known, wanted = known * roots, wanted * roots
    by_phase, alike = _fit_phases(regression, known, wanted, left.shape[-2:])
    wanted = wanted - alike
    some = torch.randperm(len(known), generator=torch.Generator().manual_seed(0))[:PLACES_AT_ONCE]
    penalty = min(PENALTIES, key=lambda each: float((_solve(known[some], wanted[some], each)[1] - wanted[some]).norm()))
    weights, unseen = _solve_all(known, wanted, penalty)
    weights, unseen, alike = (
        each.to(left.device) for each in (weights + by_phase, (unseen + alike) / roots, alike / roots)
    )
    regression.local.copy_((weights / scales[:, None]).permute(2, 1, 0).reshape_as(regression.local))
    sampled = terms[..., ::LEVERAGE_STEP, ::LEVERAGE_STEP].permute(2, 3, 0, 1).cpu().double()
    among = sampled.mT @ sampled / len(terms)
    inverse = torch.linalg.inv(among + penalty * torch.eye(terms.shape[1]))
    mean_leverage = (inverse * among).sum((2, 3), True).clamp(min=1e-3)
    regression.whitening.copy_(torch.linalg.cholesky(inverse / mean_leverage) / scales.cpu()[:, None])
    unseen, alike = (each.permute(1, 2, 0).reshape_as(left) for each in (unseen, alike))
    wide = _fit_patterns(regression, crop, left - unseen)
    if not required and (left - unseen - wide).square().sum() >= (1 - NEEDED_GAIN) * (left - alike).square().sum():
        return None
    squares, counts = (left - unseen).square().sum(0), crop.mask.sum(0)
    overall = (squares.sum((1, 2), True) / counts.sum()).clamp(min=SMALLEST_ERROR**2)
    regression.error.copy_(overall.sqrt())
    regression.local_error.copy_(((squares / overall + 1) / (counts + 1)).sqrt())
    regression.narrowing.copy_((((left - unseen - wide).square().sum(0) + overall) / (squares + overall)).sqrt())
    return dict(zip(scenes, torch.stack([unseen, wide], 1), strict=True))


def _fit_phases(regression: Regression, known: Tensor, wanted: Tensor, shape: Sequence[int]) -> tuple[Tensor, Tensor]:
    """As `_solve`, with one regression for all places that lie alike in their coarse cells.

    That is interpolation, which holds anywhere. A place's own regression must do better, and is drawn towards it.
    """
    side = max((regression.pixels[channel] for channel in regression.around), default=1)
    phases = (torch.arange(shape[0])[:, None] % side * side + torch.arange(shape[1]) % side).flatten()
    weights, unseen = known.new_empty(len(known), known.shape[2], wanted.shape[2]), torch.empty_like(wanted)
    for phase in phases.unique():
        places = phases == phase
        terms, target = (part[places].transpose(0, 1).flatten(0, 1)[None] for part in (known, wanted))
        weights[places], predicted = _solve(terms, target, PENALTIES[0])
        unseen[places] = predicted[0].unflatten(0, (known.shape[1], -1)).transpose(0, 1)
    return weights, unseen


def _fit_patterns(regression: Regression, crop: Crop, left: Tensor) -> Tensor:
    """Regress what is `left` on the scenes' principal components, if that helps. Returns predictions fold by fold."""
    overview = regression.overview(crop.condition).cpu()
    usual = overview.mean(0)
    patterns = torch.linalg.svd(overview - usual, full_matrices=False).Vh[: min(MOST_PATTERNS, len(overview) // 3)]
    amounts = (overview - usual) @ patterns.T
    size = amounts[:, 0].std().clamp(min=1e-6)
    known, wanted = amounts[None] / size, left.flatten(1)[None].cpu()
    fits = (_solve(known, wanted, penalty) for penalty in (1e-4, *PENALTIES))
    weights, unseen = min(fits, key=lambda fit: float((fit[1] - wanted).square().sum()))
    if (unseen - wanted).square().sum() >= (1 - NEEDED_GAIN) * wanted.square().sum():
        return torch.zeros_like(left)
    regression.usual, regression.patterns = usual.to(left.device), patterns.to(left.device)
    regression.responses = (weights[0] / size).view(-1, *left.shape[1:]).to(left.device)
    return unseen.view_as(left).to(left.device) * crop.mask


def _by_place(cells: Tensor) -> Tensor:
    return cells.flatten(2).permute(2, 0, 1).cpu()


def _solve_all(known: Tensor, wanted: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    pairs = zip(known.split(PLACES_AT_ONCE), wanted.split(PLACES_AT_ONCE), strict=True)
    weights, unseen = zip(*(_solve(*pair, penalty) for pair in pairs), strict=True)
    return torch.cat(weights), torch.cat(unseen)


def _solve(known: Tensor, wanted: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    """Each place's weights, and its predictions fold by fold. The folds are runs of scenes."""
    folds = list(zip(known.double().tensor_split(FOLDS, 1), wanted.double().tensor_split(FOLDS, 1), strict=True))
    among = torch.stack([terms.mT @ terms for terms, _ in folds])
    with_target = torch.stack([terms.mT @ target for terms, target in folds])
    all_among = among.sum(0) + penalty * known.shape[1] * torch.eye(known.shape[2])
    without = torch.linalg.solve(all_among - among, with_target.sum(0) - with_target)
    unseen = torch.cat([terms @ weights for (terms, _), weights in zip(folds, without, strict=True)], 1)
    return torch.linalg.solve(all_among, with_target.sum(0)).float(), unseen.float()
