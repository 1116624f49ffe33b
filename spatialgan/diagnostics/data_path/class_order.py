"""Classes that reach the network in another order than in training."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from spatialgan.diagnostics.conditioning.sweep import edited, judged_output
from spatialgan.diagnostics.data_path.changes import FREE, RARER, UNUSUAL, Change
from spatialgan.diagnostics.evaluation import Evaluation, middle_of
from spatialgan.models.encoding import covariate_index
from spatialgan.models.sampler import Sampler
from spatialgan.stats.arithmetic import ratio

LIKELIEST_SWAPS = 3


def class_costs(sampler: Sampler, evaluation: Evaluation, index: int, seed: int) -> np.ndarray:
    """[class, position]: how badly the output for a position would serve a class; a flat model costs about 1."""
    spec, dataset = sampler.card.inputs[index], evaluation.dataset
    at, codes = covariate_index(spec.covariate, dataset.names), np.array(spec.classes, np.float32)
    tiles, middle = evaluation.tiles[evaluation.typical_tiles(1)], middle_of(evaluation.scored.shape)
    measured = tiles.inside & middle if (tiles.inside & middle).any() else tiles.inside
    runs = np.stack([sampler.rates(edited(tiles, at, code, middle), dataset.names, seed)[0] for code in codes])
    given = judged_output(evaluation, runs).swapaxes(1, 2)[:, :, measured].mean(-1)
    present = evaluation.tiles.covariates[:, at][evaluation.tiles.valid & evaluation.owned]
    areas = (present[:: len(present) // 50_000 + 1] == codes[:, None]).mean(1)
    costs, flat = np.zeros((len(codes), len(codes))), 0.0
    for fit in evaluation.baseline.fits:
        if fit.detail_of:
            continue
        wanted = fit.swept(at, codes, tiles.covariates.swapaxes(0, 1)[:, measured], tiles.area[measured])
        # A class that is always forbidden has no level in the baseline.
        wanted = np.where(np.isin(codes, fit.levels[at].values), wanted, fit.target.origin(fit.mean))
        wanted, made = (fit.target.stabilised(each) for each in (wanted, given[:, fit.index]))
        costs += areas[:, None] * np.square(np.subtract.outer(wanted, made))
        flat += areas @ np.square(wanted - areas @ wanted)
    return ratio(costs, flat)


def _swap_costs(costs: np.ndarray) -> np.ndarray:
    return costs + costs.T - np.add.outer(costs.diagonal(), costs.diagonal())


def class_orders(sampler: Sampler, evaluation: Evaluation, index: int, seed: int) -> Iterator[Change]:
    spec, dataset = sampler.card.inputs[index], evaluation.dataset
    classes, costs = list(spec.classes), class_costs(sampler, evaluation, index, seed)
    legend = dataset.covariates[covariate_index(spec.covariate, dataset.names)].label

    def change(order: list[int], words: str, handicap: float = 0.0) -> Change:
        return Change(
            spec.covariate, "class order", words, sampler.card.with_input(index, classes=tuple(order)), handicap
        )

    yield change(
        classes[::-1], "class order reversed" if len(classes) > 3 else f"classes {classes[0]} and {classes[-1]} swapped"
    )
    swaps = _swap_costs(costs)
    for first, second in sorted(combinations(range(len(classes)), 2), key=lambda pair: swaps[pair])[:LIKELIEST_SWAPS]:
        order = classes.copy()
        order[first], order[second] = order[second], order[first]
        yield change(order, f"classes {classes[first]} and {classes[second]} swapped", RARER)
    yield change(classes[1:] + classes[:1], "classes moved up by one channel")
    yield change(classes[-1:] + classes[:-1], "classes moved down by one channel")
    yield change(sorted(classes), "classes in the order of their codes")
    yield change(sorted(classes, key=str), "classes in the order of their codes as text", UNUSUAL)
    yield change(sorted(classes, key=legend), "classes in the order of their names", UNUSUAL)
    # Moving a class costs a little, so that classes with nothing to choose between them stay put.
    channels = linear_sum_assignment((costs + 1e-3 * costs.trace() * (1 - np.eye(len(costs)))).T)[1]
    order = [classes[position] for position in channels]
    yield change(order, f"classes in the order {', '.join(map(str, order))}", FREE)


def interchangeable(sampler: Sampler, evaluation: Evaluation, index: int, seed: int) -> list[tuple[str, ...]]:
    """Groups of classes whose positions the data cannot tell apart, since swapping them changes next to nothing."""
    spec, dataset = sampler.card.inputs[index], evaluation.dataset
    label = dataset.covariates[covariate_index(spec.covariate, dataset.names)].label
    tied = _swap_costs(class_costs(sampler, evaluation, index, seed)) < evaluation.thresholds.fix_tie
    count, numbers = connected_components(tied, directed=False)
    groups = [tuple(label(code) for code in np.array(spec.classes)[numbers == number]) for number in range(count)]
    return [group for group in groups if len(group) > 1]
