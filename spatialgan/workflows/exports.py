"""Results as tables and files that other programs read."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from spatialgan.diagnostics.diagnosis import Diagnosis

if TYPE_CHECKING:
    import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_csv(table: "pd.DataFrame", header: bool = True) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS) else value

    text = {name: column.map(inert) for name, column in table.select_dtypes(exclude="number").items()}
    return str(table.assign(**text).rename(columns=inert).to_csv(index=False, header=header, lineterminator="\n"))


def summary_row(diagnosis: Diagnosis) -> dict[str, Any]:
    found, fix = diagnosis.conditioning, diagnosis.data_path_fix
    return {
        "model": diagnosis.model,
        "step": diagnosis.step,
        "verdict": diagnosis.verdict,
        "gain": found.gain if found else None,
        "noise ratio": found.noise.ratio if found else None,
        "failed checks": ", ".join(diagnosis.failed_checks),
        "data-path fix": f"{fix.covariate}: {fix.change}" if fix else "",
        "evidence": diagnosis.evidence[0],
        "next action": diagnosis.next_action,
    }


def diagnoses_csv(diagnoses: Sequence[Diagnosis]) -> str:
    import pandas as pd

    return as_csv(pd.DataFrame([summary_row(each) for each in diagnoses]).convert_dtypes())


def diagnoses_json(diagnoses: Sequence[Diagnosis]) -> str:
    return json.dumps([each.as_json() for each in diagnoses], allow_nan=False)
