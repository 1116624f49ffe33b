"""A card for a model that has none, and the parts of pix2pix that a card leaves open, chosen against the data."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from spatialgan.data.dataset import Dataset
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.diagnostics.conditioning.shape import Conditioning
from spatialgan.diagnostics.diagnosis import Diagnosis, diagnose_sampler
from spatialgan.diagnostics.remedies import Advice
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS, Thresholds
from spatialgan.errors import MissingCardError, ModelError
from spatialgan.models.card import InputSpec
from spatialgan.models.codings import usual_scalings
from spatialgan.models.external import GUESSED
from spatialgan.models.loading import CardLike, ModelLike, load_model
from spatialgan.models.sampler import Guess, Sampler
from spatialgan.records import Progress, no_progress
from spatialgan.storage import require_new, write_whole
from spatialgan.workflows.agreement import Agreement, yardsticks
from spatialgan.workflows.card_search import Search, Tried, has_odd_classes
from spatialgan.workflows.output_readings import FITTED_FREELY, best_reading

LARGEST_GAP = 0.5  # in standard deviations; past it, the output's coding is not a usual one
VARIANT_SHARE = 0.05  # by which a variant must lower the misfit: a model's own faults may be eased a little by any
SHAPES_OF_A_WRONG_CARD = ("inverted", "unrelated")


def fitted_model(
    model: ModelLike,
    dataset: DatasetLike,
    card: CardLike | None = None,
    factory: str | None = None,
    confined: bool = False,
    progress: Progress = no_progress,
    seconds: float = DEFAULT_THRESHOLDS.seconds,
) -> Sampler:
    """`load_model`, with whatever neither the file nor a card says chosen against the data in about `seconds`."""
    data = load_dataset(dataset)
    try:
        sampler = load_model(model, card, factory, confined)
    except MissingCardError as missing:
        if not data.target:
            raise
        return _guessed(missing, Search(missing.join, data, progress, seconds))
    return settled(sampler, data)


def settled(sampler: Sampler, dataset: Dataset) -> Sampler:
    """With the parts of its architecture that neither the keys nor the card show as the data has them."""
    if not (sampler.open_choices and sampler.other_modes(unstated=True)):
        return sampler
    if not dataset.target:
        note = "With no target to try them against, the parts that the card leaves open are pix2pix's usual ones."
        return replace(sampler, assumptions=(*sampler.assumptions, note))
    sampler.require_fit(dataset)
    yardstick, chosen = yardsticks(dataset, sampler.card.shape).choosing, []
    first = best = yardstick.of(sampler)
    while True:
        options = []
        for words, card in sampler.other_modes(unstated=True):
            with suppress(ModelError):
                options.append((yardstick.of(other := sampler.with_card(card)), words, other))
        better = [option for option in options if option[0].replaces(best, VARIANT_SHARE)]
        if not better:
            break
        best, words, sampler = min(better, key=lambda option: option[0].misfit)
        chosen.append(words.removeprefix("run "))
    notes = [f"The data chose that it is run {' and '.join(chosen)}: {best}, against {first}."] * bool(chosen)
    if alike := [
        words.removeprefix("run ") for agreement, words, _ in options if not best.beats(agreement, VARIANT_SHARE)
    ]:
        notes.append(f"It fits the data about as well {', or '.join(alike)}; if it was trained so, say so in the card.")
    notes = notes or ["The other variants of pix2pix that its card leaves open were tried, and fit the data worse."]
    return replace(sampler, assumptions=(*sampler.assumptions, *notes))


def _guessed(missing: MissingCardError, search: Search) -> Sampler:
    dataset, start = search.dataset, search.start(missing.about)
    if start is None:
        error = MissingCardError(f"{missing} No usual card runs it. {search.errors[0]}")
        error.about, error.join = missing.about, missing.join
        raise error
    best, elsewhere = search.improved(start), yardsticks(dataset, start.card.shape).checking
    checked, before = (elsewhere.of(each.sampler.with_card(each.card)) for each in (best, start))
    if (
        checked.lead(before) <= 0 and checked.varies == before.varies
    ):  # the changes suited only the tiles that chose them
        best, checked = start, before
    wide = yardsticks(dataset, best.card.shape).wide
    reading, overall = (best.reading, best.agreement) if search.is_over else best_reading(best.sampler, wide)
    best = best._replace(reading=reading)
    sampler = best.sampler.with_card(best.card)
    fits = overall.gap < LARGEST_GAP and reading.doubt < FITTED_FREELY and not has_odd_classes(best.card, dataset)
    guess = Guess(card=best.card, fits=fits, evidence=tuple(_evidence(search, best, checked)))
    assumed = (line for line in sampler.assumptions if line != GUESSED)
    return replace(sampler, guess=guess, assumptions=(*guess.evidence, *assumed))


def diagnose_fitted(
    sampler: Sampler,
    dataset: Dataset,
    seed: int,
    thresholds: Thresholds,
    progress: Progress = no_progress,
    on_shape: Callable[[Conditioning], None] | None = None,
) -> Diagnosis:
    """Under a guess that does not fit, a fault is as likely the card's as the model's, so none is called."""
    guess = sampler.guess
    diagnosis = diagnose_sampler(sampler, dataset, seed, thresholds, progress, None if guess else on_shape)
    if guess is None or diagnosis.conditioning is None:
        return diagnosis
    # Channels that were filled with noise may be covariates that the data set lacks.
    is_doubtful = diagnosis.shape in SHAPES_OF_A_WRONG_CARD or (guess.card.noise_channels and diagnosis.faults)
    if guess.fits and not is_doubtful:
        return diagnosis.model_copy(update={"guess": guess})
    advice = Advice(
        cause=f"Either its coding is unusual, or the model is faulty. Under the best card it is {diagnosis.verdict}.",
        remedy="Save that card as a draft, correct it against the training code, and diagnose again.",
    )
    doubted = [each.model_copy(update={"severity": "undecided", "explained_by": None}) for each in diagnosis.findings]
    return diagnosis.model_copy(
        update={
            "verdict": "inconclusive",
            "shape": "inconclusive",
            "conditioning": diagnosis.conditioning.model_copy(update={"shape": "inconclusive"}),
            "findings": (),
            "checks": (*doubted, *diagnosis.checks),
            "failed_checks": (),
            "advice": advice,
            "guess": guess.model_copy(update={"fits": False}),
        }
    )


def save_card(diagnosis: Diagnosis, path: str | Path | None = None, overwrite: bool = False) -> Path:
    """Save a guessed or draft card, by default beside the model, where the next diagnosis finds it."""
    if not (text := diagnosis.guess.card.as_toml() if diagnosis.guess else diagnosis.draft_card):
        raise ModelError(f"No card was guessed for {Path(diagnosis.model).name}, so there is none to save.")
    path = require_new(path or Path(diagnosis.model).with_suffix(".toml"), overwrite, [diagnosis.model])
    write_whole(path, f"# Check every value against the training code, then delete any line 'guessed'.\n{text}")
    return path


def _evidence(search: Search, best: Tried, checked: Agreement) -> Iterator[str]:
    dataset, tried = search.dataset, [each for each in search.tried.values() if each]
    inputs = {spec.covariate: spec for spec in best.card.inputs}
    codings = "; ".join(f"{name} {_coding_words(spec, dataset)}" for name, spec in inputs.items())
    codings += f"; {best.card.noise_channels} channel(s) of noise" * bool(best.card.noise_channels)
    left_out = ", ".join(name for name in dataset.names if name not in inputs)
    yield (
        f"It has no card, so {len(tried)} usual ones were tried against the data"
        f"{', which is all that there was time for' * search.is_over}. The best: {codings}; "
        f"{f'{left_out} left out; ' * bool(left_out)}the output {best.reading.words}."
    )
    choosing, checking, _ = yardsticks(dataset, best.card.shape)
    elsewhere = f" On other tiles: {checked}." * (choosing is not checking)
    others = sorted(
        (each for each in tried if each.sampler is not best.sampler), key=lambda each: each.agreement.misfit
    )
    middle = f" The median card: {others[len(others) // 2].agreement}." if others else ""
    yield f"On the tiles that chose it: {best.agreement}.{elsewhere}{middle}"
    close = [each.card.inputs for each in others if not best.agreement.beats(each.agreement)]
    if unsure := [name for name, spec in inputs.items() if any(spec not in other for other in close)]:
        yield f"Other codings of {', '.join(unsure)} fit about as well, so the data does not settle them."
    yield GUESSED


def _coding_words(spec: InputSpec, dataset: Dataset) -> str:
    scaling = next(words for words, usual in usual_scalings(spec, dataset).items() if usual == spec)
    form = "as colours" if spec.palette else "as an index" if spec.coding == "index" else "one-hot" * bool(spec.classes)
    if list(spec.classes) != sorted(spec.classes):
        form += f" in the order {' '.join(map(str, spec.classes))}"
    grid = f"upsampled ({spec.upsample})" if spec.upsample else f"{spec.factor} times coarser" * (spec.factor > 1)
    parts = (form, scaling, grid, "south up" * (spec.orientation != "as-is"), spec.input and f"into '{spec.input}'")
    return f"({', '.join(filter(None, parts))})"
