"""Results as tables and files that other programs read."""

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from spatialgan.diagnostics.diagnosis import Diagnosis

if TYPE_CHECKING:
    import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
SIGNED_RANGE = re.compile(r"[-+]\d[\d.]*( (to|or) [-+]?\d[\d.]*)?")  # a class such as "-5 to 0" is no formula


def as_csv(table: "pd.DataFrame", header: bool = True) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(value: Any) -> Any:
        could_run = isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS)
        return f"'{value}" if could_run and not SIGNED_RANGE.fullmatch(value) else value

    text = {name: column.map(inert) for name, column in table.select_dtypes(exclude="number").items()}
    return str(table.assign(**text).rename(columns=inert).to_csv(index=False, header=header, lineterminator="\n"))


def summary_row(diagnosis: Diagnosis) -> dict[str, Any]:
    conditioning, fix, scores = diagnosis.conditioning, diagnosis.data_path_fix, diagnosis.scores
    return {
        "model": diagnosis.model,
        "step": diagnosis.step,
        "verdict": diagnosis.verdict,
        "shape": diagnosis.shape,
        "faults": ", ".join(dict.fromkeys(fault.kind for fault in diagnosis.faults)),
        "skill": scores.skill,
        "crps": scores.crps,
        "spread over skill": scores.spread_skill,
        "gain": conditioning.gain if conditioning else None,
        "noise ratio": conditioning.noise.ratio if conditioning else None,
        "failed checks": ", ".join(diagnosis.failed_checks),
        "data-path fix": fix.words if fix else "",
        "evidence": diagnosis.finding,
        "next action": diagnosis.next_action,
    }


def diagnoses_csv(diagnoses: Sequence[Diagnosis]) -> str:
    import pandas as pd

    return as_csv(pd.DataFrame([summary_row(each) for each in diagnoses]).convert_dtypes())


def diagnoses_json(diagnoses: Sequence[Diagnosis]) -> str:
    return json.dumps([each.as_json() for each in diagnoses], allow_nan=False)
