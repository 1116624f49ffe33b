"""How well each rare class is served. Curves weigh levels by area, so a rare one could be wrong unnoticed."""

from spatialgan.diagnostics.response import Response
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.records import Result

TOLERANCE = 0.25
FEWEST_CELLS = 30
CHANCE_COUNT = 3  # where nothing was observed, up to this much could still be expected


class RareClass(Result):
    label: str
    share: float
    observed: float
    generated: float  # at the observed overall level
    served: str


def rare_classes(response: Response, cells: int, thresholds: Thresholds) -> tuple[RareClass, ...]:
    observed = response.observed
    if observed is None:
        return ()
    found = []
    for level, (share, relative) in enumerate(zip(response.shares, response.generated.relative().mean, strict=True)):
        generated, mean = relative * observed.overall, observed.mean[level]
        served = "well"
        if share * cells < FEWEST_CELLS:
            served = "too few cells to tell"
        elif generated > max(
            observed.high[level], (1 + TOLERANCE) * mean, CHANCE_COUNT * min(1, observed.overall) / (share * cells)
        ):
            served = "too much"
        elif generated < min(observed.low[level], (1 - TOLERANCE) * mean):
            served = "too little"
        if share < thresholds.rare_share:
            found.append(
                RareClass(label=response.labels[level], share=share, observed=mean, generated=generated, served=served)
            )
    return tuple(found)
