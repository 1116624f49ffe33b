"""From a file, or an object in the user's program, to a `Sampler`."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from spatialgan import limits
from spatialgan.errors import MissingCardError, ModelError, NotAGeneratorError
from spatialgan.models.adapters.about import EXPORT_RECIPE
from spatialgan.models.adapters.sandbox import ExternalNetwork, Sandbox
from spatialgan.models.card import Card
from spatialgan.models.native import MODEL_NAME, is_native, load_native
from spatialgan.models.sampler import Sampler
from spatialgan.parsing import read_toml, validated
from spatialgan.storage import file_hash, require_new, write_whole

SUFFIXES = (".safetensors", ".onnx", ".pth", ".pt", ".ckpt")
REFUSED_SUFFIXES = (".pt2", ".pkl", ".pickle", ".joblib", ".ts", ".torchscript", ".jit", ".h5", ".keras")

CardLike = Card | dict[str, Any] | str | Path
ModelLike = Sampler | str | Path | Callable[..., Any]


def load_card(card: CardLike, confined: bool = False) -> Card:
    """If `confined`, as an uploaded card is, it may name only a file in its own folder."""
    if not isinstance(card, Card):
        card = (
            validated(Card, card, "The card", ModelError)
            if isinstance(card, dict)
            else read_toml(Path(card), Card, ModelError)
        )
    if confined and card.training_region:
        return card.model_copy(update={"training_region": Path(card.training_region).name})
    return card


def card_beside(path: Path) -> Path | None:
    return next((card for card in (path.with_suffix(".toml"), path.with_name("card.toml")) if card.is_file()), None)


def model_file(model: str | Path) -> Path:
    """A run folder stands for the model in it."""
    path = Path(model).expanduser()
    return path / MODEL_NAME if path.is_dir() else path


def require_model_file(path: Path) -> None:
    if not path.is_file():
        raise ModelError(f"The file {path} does not exist.")
    if path.suffix.lower() in REFUSED_SUFFIXES:
        raise ModelError(f"Loading a {path.suffix} file can run its code, so {path.name} is refused. {EXPORT_RECIPE}")
    if path.suffix.lower() not in SUFFIXES:
        raise NotAGeneratorError(f"{path.name} is not a model file ({', '.join(SUFFIXES)}).")
    limits.require_within(path.stat().st_size, limits.MODEL_BYTES, f"The size in bytes of {path.name}", ModelError)


def step_in_name(path: Path) -> int | None:
    """The number after 'step' or 'iter', else after 'epoch', else one that stands alone, as in 200_net_G.pth."""
    for pattern in (
        r"(?:step|iter(?:ation)?)s?[=_-]?(\d+)",
        r"epoch[=_-]?(\d+)",
        r"(?<![A-Za-z\d.])(\d+)(?![A-Za-z\d.])",
    ):
        if found := re.search(pattern, path.stem, re.IGNORECASE):
            return int(found[1])
    return None


def load_model(
    model: ModelLike, card: CardLike | None = None, factory: str | None = None, confined: bool = False
) -> Sampler:
    """A model file, a run folder, a `torch.nn.Module` or a function of tensors. Ours need no card."""
    if isinstance(model, Sampler):
        return model.with_card(load_card(card)) if card else model
    if not isinstance(model, str | Path):
        return _from_callable(model, card)
    path = model_file(model)
    require_model_file(path)
    if is_native(path):
        return load_native(path)
    sandbox = Sandbox(path, factory)
    card = card or card_beside(path)
    if card is None:
        error = MissingCardError(f"{path.name} has no card; write {path.stem}.toml beside it, or pass --card.")
        error.about = sandbox.about
        raise error
    return from_sandbox(sandbox, path, card, confined)


def from_sandbox(sandbox: Sandbox, path: Path, card: CardLike, confined: bool = False) -> Sampler:
    described = load_card(card, confined)
    runner, assumed = sandbox.bind(described)
    step = next((step for step in (described.step, sandbox.about.step, step_in_name(path)) if step is not None), None)
    folder = Path(card).parent if isinstance(card, str | Path) else path.parent
    return Sampler(
        str(path),
        ExternalNetwork(runner),
        described,
        None,
        path,
        folder,
        file_hash(path),
        (*assumed, *_readings(described)),
        step,
    )


def _from_callable(model: Callable[..., Any], card: CardLike | None) -> Sampler:
    from spatialgan.models.adapters.callables import bind_callable

    if card is None:
        raise MissingCardError("A module or function needs a card that says how its input is coded.")
    described = load_card(card)
    runner, assumed = bind_callable(model, described)
    folder = Path(card).parent if isinstance(card, str | Path) else Path.cwd()
    name = getattr(model, "__name__", type(model).__name__)
    return Sampler(
        name,
        ExternalNetwork(runner),
        described,
        card_folder=folder,
        assumptions=(*assumed, *_readings(described)),
        step=described.step,
    )


def _readings(card: Card) -> list[str]:
    meaning = "a rate, with counts drawn from it by Poisson" if card.output.kind == "rate" else "the sample itself"
    return [f"Its output was read as {meaning}; negative values count as 0, and cells with no data were fed as 0."]


def export(model: Callable[..., Any], card: CardLike, path: str | Path, overwrite: bool = False) -> Path:
    """Write a module as an ONNX file with its card beside it, ready for the dashboard."""
    from spatialgan.models.adapters.callables import export_onnx

    path, described = Path(path).with_suffix(".onnx"), load_card(card)
    for written in (path, path.with_suffix(".toml")):
        require_new(written, overwrite)
    export_onnx(model, described, path)
    write_whole(path.with_suffix(".toml"), described.model_copy(update={"condition_input": "condition"}).as_toml())
    return path
