"""Whether a card can be used on a data set: the covariates are there, and their codes mean what the model learned."""

import json
import re
from collections.abc import Mapping

from spatialgan.data.dataset import Dataset
from spatialgan.errors import ModelError
from spatialgan.models.card import Card, InputSpec
from spatialgan.models.encoding import covariate_index


def require_fit(card: Card, dataset: Dataset) -> None:
    for name in card.output.residual_of:
        covariate_index(name, dataset.names)
    for spec in card.inputs:
        covariate = dataset.covariates[covariate_index(spec.covariate, dataset.names)]
        if spec.classes and not covariate.categorical:
            raise ModelError(f"The model takes '{spec.covariate}' as classes, but the data set has it as continuous.")
        _require_same_classes(spec, covariate.legend)


def _plain(label: str) -> str:
    return re.sub(r"[\W_]+", "", label.casefold())


def matched_classes(spec: InputSpec, legend: Mapping[int, str]) -> dict[int, int]:
    """The data's codes, and the model's codes of the same label."""
    by_label = {_plain(label): code for code, label in spec.labels if code in spec.classes}
    return {code: by_label[_plain(label)] for code, label in legend.items() if _plain(label) in by_label}


def _require_same_classes(spec: InputSpec, legend: Mapping[int, str]) -> None:
    learned, recoded = dict(spec.labels), dict(spec.recode)
    clashes = [
        code
        for code, label in legend.items()
        if code in learned and code not in recoded and _plain(label) != _plain(learned[code])
    ]
    if not clashes:
        return
    matched = recoded | matched_classes(spec, legend)
    table = ", ".join(f"{code} = {matched.get(code, '?')}" for code in sorted({*matched, *clashes}))
    choices = ", ".join(f"{code} {label}" for code, label in spec.labels)
    raise ModelError(
        f"Class {clashes[0]} of {spec.covariate} is '{legend[clashes[0]]}' here, but the model learned it as "
        f"'{learned[clashes[0]]}'; map this data's codes onto the model's ({choices}) in a card: "
        f"inputs = [{{covariate = {json.dumps(spec.covariate, ensure_ascii=False)}, recode = {{{table}}}}}]"
    )
