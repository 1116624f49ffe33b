"""A finding in words and a picture, the same on a page and in a report."""

import re
from collections.abc import Iterator, Sequence

from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.findings import Chart, Finding, Size
from spatialgan.diagnostics.verdicts import CONDITION_FAULTS
from spatialgan.plots.curves import response_figure
from spatialgan.plots.findings import as_curve, picture_figure
from spatialgan.plots.maps import close_up, forbidden_map, trespassing
from spatialgan.plots.tables import subject_of
from spatialgan.report.blocks import Beside, Block, Command, Figure, Fold, Heading, Paragraph
from spatialgan.report.subject import Subject
from spatialgan.stats.arithmetic import figures

SEEN_IN_A_SAMPLE = ("blank", "tile-normalised", "tile-edges", "nodata-edges")
PATTERN_SIDE = 24
EXPLAINED: Block = Paragraph("", "This also explains:")
NOTES: Block = Heading("Notes", "The evidence for these is clear, but they are too small or harmless to be faults.")


def opening(text: str) -> tuple[str, str]:
    """The first sentence, and the rest."""
    first, *rest = re.split(r"(?<=[.?]) (?=[A-Z\d])", text, maxsplit=1)
    return first, "".join(rest)


def headline(diagnosis: Diagnosis) -> str:
    """The answer in one sentence: the root cause, where there is one."""
    return opening(diagnosis.finding)[0] if diagnosis.conditioning else "This model cannot be run."


def _is_told(size: Size, summary: str) -> bool:
    """Whether the summary already gives this size and its interval, to any number of digits."""
    told = set(re.findall(r"-?\d[\d,]*(?:\.\d+)?", summary))
    ends = (size.value, size.low, size.high)
    return all(
        told & {figures(end), *(f"{end:z,.{digits}f}" for digits in range(0 if "%" in size.unit else 2, 3))}
        for end in ends
    )


def _words(finding: Finding) -> list[Block]:
    """All but the first sentence, which is the heading."""
    is_new = finding.size and not _is_told(finding.size, finding.summary)
    parts = {"": opening(finding.summary)[1], "Size.": f"{finding.size}." if is_new else ""}
    if not finding.explained_by:  # a consequence goes when its cause does
        parts |= {"Cause.": finding.cause, "Remedy.": finding.remedy}
    return [Paragraph(text, lead) for lead, text in parts.items() if text]


def _code(finding: Finding, key: str) -> list[Block]:
    is_wanted = finding.code and not finding.explained_by
    return [Fold("The remedy in code", f"{key}-code", lambda: [Command(finding.code)])] if is_wanted else []


def _trespass(subject: Subject, key: str) -> Figure | None:
    preview = subject.preview()
    if preview is None or not trespassing(preview).any():
        return None
    return Figure(forbidden_map(preview), key, "Each dot is output where there must be none.")


def picture_of(subject: Subject, finding: Finding, key: str) -> Figure | None:
    diagnosis, picture = subject.diagnosis, finding.picture
    if finding.kind == "forbidden" and (marked := _trespass(subject, key)):
        return marked
    if finding.kind == "collapsed" and (first := subject.preview()) and (second := subject.preview(seed=1)):
        previews = {"one sample": first, "another sample": second}
        return Figure(close_up(subject.dataset, previews), key, "The same place under other noise.")
    if finding.kind == "checkerboard" and (first := subject.preview()):
        return Figure(
            close_up(subject.dataset, {"one sample": first}, PATTERN_SIDE), key, "Enlarged, to show single cells."
        )
    if finding.kind == "data-path" and diagnosis.conditioning and (fix := diagnosis.data_path_fix):
        uses = [use for use in diagnosis.conditioning.covariates if use.name == fix.covariate]
        before = next(iter(uses), diagnosis.conditioning.leading)
        after = next((use for use in fix.after.uses if (use.name, use.band) == (before.name, before.band)), None)
        drawn = response_figure(subject.dataset, before, after)
        return Figure(drawn, key, "The same network under the card as it is, and under the corrected one.")
    if not isinstance(picture, Chart):
        return Figure(picture_figure(picture), key, f"{picture.title}.") if picture else None
    if finding.kind in CONDITION_FAULTS:
        caption = "A model that uses its condition follows the dashed line. The band is a 95% interval."
        return Figure(picture_figure(as_curve(picture, finding.covariate or "")), key, caption)
    has_interval = any(series and series.low for series in (picture.generated, picture.reference))
    return Figure(picture_figure(picture), key, "With 95% intervals." * has_interval)


def _beside(words: Sequence[Block], *pictures: Figure | None) -> list[Block]:
    shown = [[picture] for picture in pictures if picture]
    return [Beside([words, *shown], (8, 9, 8) if len(shown) > 1 else (5, 6))] if shown else list(words)


def _second_picture(subject: Subject, root: Finding, key: str) -> Figure | None:
    """What a person would notice first on a map."""
    if root.kind in SEEN_IN_A_SAMPLE and (preview := subject.preview()):
        return Figure(close_up(subject.dataset, {"one sample": preview}), key, "As the model makes it, tile by tile.")
    trespasses = any(each.kind == "forbidden" and each is not root for each in subject.diagnosis.findings)
    return _trespass(subject, key) if trespasses and root.kind in (*CONDITION_FAULTS, "data-path") else None


def root_cause(subject: Subject, controls: Sequence[Block] = (), key: str = "finding") -> list[Block]:
    """What stands under the headline: the first fault or, where there is none, the main response curve."""
    diagnosis = subject.diagnosis
    if diagnosis.conditioning and diagnosis.faults:
        root = diagnosis.faults[0]
        pictures = picture_of(subject, root, key), _second_picture(subject, root, f"{key}-map")
        return [*_beside([*_words(root), *controls], *pictures), *_code(root, key)]
    words = [Paragraph(diagnosis.advice.cause), Paragraph(diagnosis.advice.remedy, "What to do."), *controls]
    if not diagnosis.conditioning:
        return words
    leading = diagnosis.conditioning.leading
    curve = Figure(response_figure(subject.dataset, leading), key, "Means over real tiles, with 95% intervals.")
    return _beside([Paragraph(leading.evidence, f"{leading.name}."), *words], curve)


def in_full(subject: Subject, finding: Finding, key: str) -> list[Block]:
    words = [Paragraph(opening(finding.summary)[0]), *_words(finding)]
    return [*_beside(words, picture_of(subject, finding, key)), *_code(finding, key)]


def _folded(subject: Subject, finding: Finding, key: str) -> Fold:
    title = f"{subject_of(finding)}: {opening(finding.summary)[0]}"
    return Fold(title, key, lambda: _beside(_words(finding), picture_of(subject, finding, key)))


def other_findings(subject: Subject) -> Iterator[Block]:
    """What the root cause explains, the faults that it does not, and the notes. They come in that order."""
    findings, heading = subject.diagnosis.findings, None
    for number, finding in enumerate(findings):
        key, earlier = f"finding-{number}", findings[:number]
        is_repeat = any((each.kind, each.cause) == (finding.kind, finding.cause) for each in earlier)
        if finding.is_fault and not (finding.explained_by or is_repeat):
            heading = None
            yield from (
                [Heading(f"Another fault: {subject_of(finding)}"), *in_full(subject, finding, key)] if number else ()
            )
            continue
        if (wanted := EXPLAINED if finding.is_fault else NOTES) != heading:
            yield (heading := wanted)
        yield _folded(subject, finding, key)
