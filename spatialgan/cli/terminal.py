"""Progress bars and results in a terminal. Only results go to standard output."""

import re
import signal
import sys
import textwrap
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.findings import Finding
from spatialgan.diagnostics.verdicts import labelled
from spatialgan.plots import tables
from spatialgan.records import Progress


def _printable(text: str) -> str:
    """A name from a file must not be able to send the terminal commands."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)


def say(text: str) -> None:
    print(_printable(text))


def note(text: str) -> None:
    print(_printable(text), file=sys.stderr)


def show_table(rows: Sequence[Mapping[str, str]]) -> None:
    table = Table(*rows[0], box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(_printable, row.values()))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar in a terminal, and a line for each tenth in a log."""
    console = Console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Starting", total=1.0)

        def report(share: float, doing: str) -> None:
            if not console.is_terminal and int(share * 10) > int(bar.tasks[0].completed * 10):
                note(f"{share:4.0%} {doing}")
            bar.update(task, completed=share, description=_printable(doing))

        yield report


@contextmanager
def stop_on_interrupt() -> Iterator[Callable[[], bool]]:
    """Ctrl-C asks for a stop after the current step, so that the run is saved."""
    asked = threading.Event()
    before = {number: signal.signal(number, lambda *_: asked.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked.is_set
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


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
