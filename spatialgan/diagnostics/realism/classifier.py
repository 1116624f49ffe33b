"""A last net for faults that have no diagnostic of their own: can boosted trees tell samples from data?"""

import numpy as np

from spatialgan.data.windows import Window, cut
from spatialgan.diagnostics.ensemble import Diagnostic, Ensemble
from spatialgan.diagnostics.findings import Chart, Finding, Series, Size, judge
from spatialgan.diagnostics.realism.histogram import on_steps
from spatialgan.diagnostics.trees import binned, cross_fitted, folds_of
from spatialgan.stats.arithmetic import ratio

CELLS = 12_000
MOST_BANDS = 3
NEIGHBOURS = [(down, across) for down in (-1, 0, 1) for across in (-1, 0, 1) if down or across]


def _features(maps: np.ndarray, ensemble: Ensemble, cells: np.ndarray) -> list[np.ndarray]:
    """Each cell's value and how it differs from its neighbours."""
    evaluation = ensemble.evaluation

    def near(down: int, across: int) -> np.ndarray:
        window = Window(down, across, *maps.shape[-2:])
        return evaluation.flat(np.where(cut(evaluation.scored, window, False), cut(maps, window, 0), maps))[cells]

    own, around = evaluation.flat(maps)[cells], np.stack([near(*offset) for offset in NEIGHBOURS])
    steps = around - own
    lines = np.abs(steps[:4]) + np.abs(steps[:3:-1])  # through the cell: each diagonal, down and across
    bends = np.abs(steps[:4] + steps[:3:-1])
    tilts = [ratio(lines[one] - lines[other], lines[one] + lines[other]) for one, other in ((1, 3), (0, 2))]
    return [
        own,
        steps.mean(0),
        np.abs(steps).mean(0),
        steps.max(0),
        steps.min(0),
        bends.mean(0),
        (steps == 0).sum(0),
        *tilts,
    ]


def find_distinguishable(ensemble: Ensemble) -> Finding:
    from scipy.stats import rankdata

    evaluation, thresholds = ensemble.evaluation, ensemble.thresholds
    count = len(evaluation.blocks.numbers)
    cells = np.sort(np.random.default_rng(ensemble.seed).permutation(count)[:CELLS])
    columns = []
    for band in ensemble.bands_of("detail")[:MOST_BANDS]:
        both = (band.data.observed_map, on_steps(band, band.sample_maps[0]))
        columns += [
            np.tile(band.data.expected[cells], 2),
            *np.concatenate([_features(each, ensemble, cells) for each in both], 1),
        ]
    is_sample = np.repeat([0.0, 1.0], len(cells))
    folds = np.tile(folds_of(evaluation)[cells], 2)
    scores = cross_fitted(np.stack(list(map(binned, columns)), 1), is_sample, np.ones(len(folds)), folds, 10)
    of_data, of_samples = np.split(rankdata(scores) / len(scores), 2)
    blocks = evaluation.blocks[cells]
    lead = blocks.jackknife(ratio, blocks.sums(of_samples - of_data, 1.0))  # the area under the ROC curve, less a half
    severity, _ = judge(lead, thresholds.classifier_auc - 0.5, thresholds, two_sided=False)
    size = Size.of(
        lead, "area under the ROC curve, where 0.5 is chance", thresholds, lambda value: np.clip(value + 0.5, 0, 1)
    )
    shares = np.linspace(0, 1, 11)
    caught = [float(np.mean(of_samples > cut)) for cut in np.quantile(of_data, 1 - shares)]
    return Finding(
        kind="distinguishable",
        severity=severity,
        summary=f"From a cell and its neighbours, a classifier tells a sample from the data {size.value:.0%} "
        "of the time; chance is 50%.",
        size=size,
        picture=Chart(
            x_title="observed cells taken for samples",
            y_title="samples recognised",
            labels=tuple(f"{share:.0%}" for share in shares),
            generated=Series(name="generated", values=tuple(caught)),
            reference=Series(name="chance", values=tuple(shares)),
        ),
    )


DISTINGUISHABLE = Diagnostic(
    "distinguishable",
    "Can a classifier tell samples from data?",
    find_distinguishable,
    cause="The fine texture differs in a way that no other diagnostic names, such as streaks or a skew.",
    remedy="Look at samples beside the data at full zoom. A stronger discriminator or longer training "
    "usually mends it.",
    view=None,
    last_resort=True,
)
