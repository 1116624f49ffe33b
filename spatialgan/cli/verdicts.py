"""Diagnoses in a terminal."""

import textwrap
from collections.abc import Sequence

from spatialgan.cli.terminal import note, say, show_table
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.findings import Finding
from spatialgan.diagnostics.verdicts import labelled
from spatialgan.plots import tables


def _show_finding(finding: Finding) -> None:
    of_band = f" [{finding.band}]" if finding.band else ""
    if finding.explained_by:
        say(f"    It explains {finding.kind}{of_band}: {finding.summary}")
        return
    say(f"\n{finding.severity.capitalize()}, {finding.kind}{of_band}: {finding.summary}")
    lines = {"Size": finding.size, "Cause": finding.cause, "Remedy": finding.remedy}
    say("\n".join(f"  {name}: {text}" for name, text in lines.items() if text))
    if finding.code:
        say(textwrap.indent(finding.code, "    "))


def show_diagnosis(diagnosis: Diagnosis, in_full: bool) -> None:
    say(f"{diagnosis.model}: {labelled(diagnosis.verdict)}{', under a guessed card' * bool(diagnosis.guess)}")
    if not in_full:
        kinds = dict.fromkeys(fault.kind for fault in diagnosis.faults)
        say(
            f"  {diagnosis.finding}"
            + f"\n  Faults: {', '.join(kinds)}" * bool(kinds)
            + f"\n  Next: {diagnosis.next_action}"
        )
        return
    if not diagnosis.faults:
        say(f"{diagnosis.finding}\n{diagnosis.advice.cause} {diagnosis.advice.remedy}")
    for finding in diagnosis.findings:
        _show_finding(finding)
    if conditioning := diagnosis.conditioning:
        say(f"\nShape: {labelled(diagnosis.shape)}")
        for rows in (
            tables.covariate_rows(conditioning),
            tables.rare_class_rows(conditioning),
            tables.score_rows(diagnosis),
            tables.article_rows(diagnosis),
            tables.check_rows(diagnosis.checks),
        ):
            if rows:
                say("")
                show_table(rows)
        say("\n".join(["", *diagnosis.assumptions]))


def show_cards(diagnoses: Sequence[Diagnosis], with_evidence: bool, offer: bool) -> None:
    """For models that have none. Of many, only the best one's guess is shown in full."""
    for draft, model in {each.draft_card: each.model for each in diagnoses if each.draft_card}.items():
        note(f"# A draft card for {model}. Check every value against how it was trained.\n{draft}")
    guesses = [(each.model, each.guess) for each in diagnoses if each.guess]
    for model, guess in guesses[-1:]:
        note(f"\n# The card that was guessed for {model}:\n{guess.card.as_toml()}")
        if with_evidence:
            note("\n".join(guess.evidence))
    if len(guesses) > 1:
        note(f"Each of the {len(guesses)} models with no card got a guess of its own; --card gives them all one.")
    if guesses and offer:
        note("Pass --save-card to save it beside the model.")
