"""Pairing the scenes of several variables: by time, by what the `*` stands for, or by position."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

import numpy as np

from spatialgan.data.readers.base import About, SceneKeys
from spatialgan.errors import DataError

NAMED_SCENES = 6
DATE_IN_NAME = re.compile(
    r"\D*((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?:[T_ -]?(\d\d)(?:[-_:]?(\d\d))?(?:[-_:]?(\d\d))?)?\D*"
)


@dataclass(frozen=True)
class Pairing:
    labels: tuple[str, ...]
    times: tuple[str, ...] | None
    positions: tuple[tuple[int, ...] | None, ...]  # for each variable and scene, in its file; None if it serves all
    unpaired: dict[str, tuple[str, ...]]  # by file
    notes: tuple[str, ...]


def pair_scenes(variables: Sequence[About], first_is_target: bool) -> Pairing:
    """The scenes that every variable has, in the order of the first variable that has several."""
    lead = next((each for each in variables if len(each.scenes.labels) > 1), variables[0])
    if first_is_target and lead is not variables[0]:
        if variables[0].scenes.by == "position":
            raise DataError(
                f"{lead.name} has {len(lead.scenes.labels):,} scenes, and the target {variables[0].name} has one; "
                "choose one with 'band', or give the target as many."
            )
        lead = variables[0]
    notes: list[str] = []
    partners = [None if _serves_all(each, lead) else partners_of(lead, each, notes) for each in variables]
    times = as_times(lead.scenes)
    order = np.argsort(times, kind="stable") if times else np.arange(len(lead.scenes.labels))
    kept = order[np.all([each[order] >= 0 for each in partners if each is not None], 0)]
    if not len(kept):
        raise DataError(f"No scene of {lead.name} has a partner in every other variable; check their times or names.")
    positions = tuple(None if each is None else tuple(each[kept].tolist()) for each in partners)
    unpaired = {}
    for variable, used in zip(variables, positions, strict=True):
        if used is not None and len(taken := set(used)) < len(variable.scenes.labels):
            unpaired[variable.name] = tuple(label for at, label in enumerate(shown(variable.scenes)) if at not in taken)
    notes += [unpaired_note(name, left) for name, left in unpaired.items()]
    labels = shown(lead.scenes)
    return Pairing(
        tuple(labels[at] for at in kept),
        tuple(times[at] for at in kept) if times else None,
        positions,
        unpaired,
        tuple(dict.fromkeys(notes)),
    )


def unpaired_note(name: str, scenes: Sequence[str], partner: str = "partner") -> str:
    listed = scenes if len(scenes) <= NAMED_SCENES else (*scenes[: NAMED_SCENES - 1], "...", scenes[-1])
    return f"{len(scenes):,} scene(s) of {name} have no {partner} and are left out: {', '.join(listed)}."


def _serves_all(variable: About, lead: About) -> bool:
    """One scene does, unless it is the only file of a folder and is named like one of the others' tiles."""
    own = variable.scenes
    is_tile = own.by == lead.scenes.by == "name" and own.labels[0] in lead.scenes.labels
    return len(own.labels) == 1 and variable is not lead and not is_tile


def partners_of(lead: About, other: About, notes: list[str]) -> np.ndarray:
    """For each scene of `lead`, its position in `other`, or -1."""
    ours, theirs = lead.scenes, other.scenes
    if ours == theirs:
        return np.arange(len(ours.labels))
    if ours.by == theirs.by == "name" and set(ours.labels) & set(theirs.labels):
        return _matched(ours.labels, theirs.labels, other.name)
    if (our_times := as_times(ours)) and (their_times := as_times(theirs)):
        if set(our_times) & set(their_times):
            return _matched(our_times, their_times, other.name)
        # Daily and monthly means are stamped at the start of their period by some, and at its middle by others.
        for length, period in ((10, "day"), (7, "month")):
            our_days, their_days = ([time[:length] for time in times] for times in (our_times, their_times))
            if all(len(set(each)) == len(each) for each in (our_days, their_days)) and set(our_days) & set(their_days):
                notes.append(f"{lead.name} and {other.name} share no time, so scenes were paired by their {period}.")
                return _matched(our_days, their_days, other.name)
        raise DataError(
            f"{lead.name} runs from {min(our_times)} to {max(our_times)}, and {other.name} from {min(their_times)} "
            f"to {max(their_times)}, with no time in common."
        )
    if ours.by == theirs.by == "name":
        our_stems, their_stems = _without_shared_ends(ours.labels), _without_shared_ends(theirs.labels)
        if (set(our_stems) & set(their_stems)) - {""} and all(
            len(set(each)) == len(each) for each in (our_stems, their_stems)
        ):
            notes.append(f"{lead.name} and {other.name} share no name, so scenes were paired by the words that vary.")
            return _matched(our_stems, their_stems, other.name)
        # 12_photo and 12_labels, or 012 and 12.
        our_numbers, their_numbers = (
            [str([int(part) for part in re.findall(r"\d+", label)]) for label in each.labels] for each in (ours, theirs)
        )
        distinct = all(len(set(each)) == len(each) for each in (our_numbers, their_numbers))
        if distinct and set(our_numbers) & set(their_numbers):
            notes.append(f"{lead.name} and {other.name} share no name, so scenes were paired by their numbers.")
            return _matched(our_numbers, their_numbers, other.name)
    if len(ours.labels) != len(theirs.labels):
        raise DataError(
            f"{lead.name} has {len(ours.labels):,} scenes and {other.name} has {len(theirs.labels):,}, "
            "with no times or names to pair them by; give them as many."
        )
    if "position" not in (ours.by, theirs.by):
        notes.append(
            f"{lead.name} and {other.name} share no time or name, so scenes were paired by position: "
            f"{ours.labels[0]} with {theirs.labels[0]}, and so on."
        )
    return np.arange(len(ours.labels))


def _without_shared_ends(labels: Sequence[str]) -> list[str]:
    """Without the words that all of them start or end with, such as `_labels`."""
    words = [re.split(r"[\W_]+", label) for label in labels]
    columns = (zip(*(each[::order] for each in words), strict=False) for order in (1, -1))
    start, end = (len(list(takewhile(lambda column: len(set(column)) == 1, each))) for each in columns)
    return [" ".join(each[start : len(each) - end]) for each in words]


def _matched(ours: Sequence[str], theirs: Sequence[str], name: str) -> np.ndarray:
    place = {label: at for at, label in enumerate(theirs)}
    if len(place) < len(theirs):
        raise DataError(f"{name} has the scene {Counter(theirs).most_common(1)[0][0]} more than once; keep one.")
    return np.array([place.get(label, -1) for label in ours])


def as_times(keys: SceneKeys) -> tuple[str, ...] | None:
    """The scenes' times, also where their files are named by distinct dates."""
    if keys.by != "name":
        return keys.labels if keys.by == "time" else None
    times = []
    for label in keys.labels:
        if not (date := DATE_IN_NAME.fullmatch(label)):
            return None
        try:
            times.append(datetime(*(int(part or 0) for part in date.groups())).isoformat())  # type: ignore[arg-type]
        except ValueError:
            return None
    return tuple(times) if len(set(times)) == len(times) else None


def shown(keys: SceneKeys) -> tuple[str, ...]:
    """Times without the zeros that all of them end in."""
    ends = ("T00:00:00", ":00") if keys.by == "time" else ()
    end = next((end for end in ends if all(label.endswith(end) for label in keys.labels)), "")
    return tuple(label.removesuffix(end) for label in keys.labels)
