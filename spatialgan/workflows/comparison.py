"""Diagnosed models in groups, and what sets the groups apart."""

from collections import Counter
from typing import Any

from spatialgan.diagnostics.conditioning.rules import CovariateUse
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.gan.settings import DEFAULT_MISMATCH_WEIGHT
from spatialgan.records import Result
from spatialgan.workflows.filtering import Filtering

ARRANGEMENTS: dict[str, dict[str, Any]] = {
    "generator only": {"arrangement": "generator-only"},
    "concatenation": {"arrangement": "concat", "mismatch_weight": 0.0},
    "projection": {"arrangement": "projection", "mismatch_weight": 0.0},
    "projection + mismatch": {"arrangement": "projection", "mismatch_weight": DEFAULT_MISMATCH_WEIGHT},
}
UNCONDITIONAL = "unconditional"
SWEEP = "mismatch sweep"


class Entry(Result):
    """One model of a comparison."""

    group: str  # its arrangement, or its own name
    diagnosis: Diagnosis  # of its last step
    metrics: tuple[dict[str, Any], ...] = ()  # its training log


def _outcome(diagnosis: Diagnosis) -> str:
    return f"flawed ({diagnosis.faults[0].kind})" if diagnosis.verdict == "flawed" else diagnosis.verdict


class Comparison(Result):
    """Diagnosed models in groups."""

    entries: tuple[Entry, ...]  # one for each model
    filtering: Filtering | None = None  # what rejecting an unconditional model's samples would cost

    @property
    def groups(self) -> dict[str, list[Entry]]:
        """What stands side by side; the mismatch sweep and the unconditional model are shown apart."""
        names = [*ARRANGEMENTS, *(entry.group for entry in self.entries if entry.group not in (SWEEP, UNCONDITIONAL))]
        groups = {name: [entry for entry in self.entries if entry.group == name] for name in names}
        return {name: entries for name, entries in groups.items() if entries}

    @property
    def named(self) -> dict[str, Diagnosis]:
        return {
            f"{name}, run {number}" if len(entries) > 1 else name: entry.diagnosis
            for name, entries in self.groups.items()
            for number, entry in enumerate(entries, 1)
        }

    @property
    def metrics(self) -> dict[str, list[tuple[dict[str, Any], ...]]]:
        """Each group's training logs; nothing if no model has one."""
        logs = {name: [entry.metrics for entry in entries] for name, entries in self.groups.items()}
        return logs if any(map(any, logs.values())) else {}

    def findings_for(self, covariate: str) -> dict[str, list[CovariateUse]]:
        by_group = {name: [entry.diagnosis.conditioning for entry in entries] for name, entries in self.groups.items()}
        return {
            name: [each for measured in results if measured for each in measured.covariates if each.name == covariate]
            for name, results in by_group.items()
            if any(results)
        }

    @property
    def mismatch_path(self) -> list[Diagnosis]:
        """Projection at seed 0, by rising mismatch weight."""
        diagnoses = [
            entry.diagnosis for entry in self.entries if entry.group in (SWEEP, "projection", "projection + mismatch")
        ]
        return sorted(
            (each for each in diagnoses if each.training.get("seed") == 0),
            key=lambda each: each.training["mismatch_weight"],
        )

    @property
    def finding(self) -> str:
        def tally(entries: list[Entry]) -> str:
            counts = Counter(_outcome(entry.diagnosis) for entry in entries).most_common()
            return ", ".join(
                f"{verdict} in {count} of {len(entries)}" if len(entries) > 1 else verdict for verdict, count in counts
            )

        parts = [f"{name} is {tally(entries)}" for name, entries in self.groups.items()]
        return "Here " + "; ".join(parts) + "." if parts else "No run has finished yet."

    @property
    def headline(self) -> str:
        """The short answer: which are healthy every time."""
        if not self.groups:
            return self.finding
        steady = [
            name
            for name, entries in self.groups.items()
            if all(entry.diagnosis.verdict == "healthy" for entry in entries)
        ]
        always = " on every seed" if any(len(entries) > 1 for entries in self.groups.values()) else ""
        healthy = Counter(name for name, entries in self.groups.items() for entry in entries if entry.diagnosis.ok)
        for name, count in healthy.most_common(1) if not steady else ():
            return f"None is healthy on every seed; {name} is on {count} of {len(self.groups[name])}."
        if len(steady) in (0, len(self.groups)):
            return f"{'All of these are' if steady else 'None of these is'} healthy{always}."
        names = " and ".join(filter(None, [", ".join(steady[:-1]), steady[-1]]))
        return f"Only {names} {'is' if len(steady) == 1 else 'are'} healthy{always}."

    def differences(self) -> dict[str, dict[str, str]]:
        """Every setting that is not the same in all groups, with each group's value."""

        def values(entries: list[Entry], key: str) -> str:
            settings = [entry.diagnosis.settings.get(key) for entry in entries]
            return ", ".join(
                dict.fromkeys(
                    "not known" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
                    for value in settings
                )
            )

        keys = dict.fromkeys(key for entry in self.entries for key in entry.diagnosis.settings)
        table = {key: {name: values(entries, key) for name, entries in self.groups.items()} for key in keys}
        return {key: row for key, row in table.items() if len(set(row.values())) > 1}
