"""From a file, or an object in the user's program, to a `Sampler`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from spatialgan.errors import MissingCardError, ModelError
from spatialgan.models.adapters.sandbox import Sandbox
from spatialgan.models.card import Card
from spatialgan.models.encoding import covariate_index
from spatialgan.models.external import ExternalNetwork, Source, completed
from spatialgan.models.files import REFUSED_SUFFIXES as REFUSED_SUFFIXES
from spatialgan.models.files import SUFFIXES as SUFFIXES
from spatialgan.models.files import data_files, require_model_file, step_in_name
from spatialgan.models.native import MODEL_NAME, is_native, load_native
from spatialgan.models.sampler import Sampler
from spatialgan.parsing import read_toml, validated
from spatialgan.storage import replacing, require_new, write_whole

CardLike = Card | dict[str, Any] | str | Path
ModelLike = Sampler | str | Path | Callable[..., Any]


def card_file(card: CardLike | None) -> Path | None:
    return Path(card).expanduser() if isinstance(card, str | Path) else None


def load_card(card: CardLike, confined: bool = False) -> Card:
    """If `confined`, as an uploaded card is, it may name only a file in its own folder."""
    if isinstance(card, str | Path):
        card = read_toml(Path(card).expanduser(), Card, ModelError)
    elif not isinstance(card, Card):
        card = validated(Card, card, "The card", ModelError)
    if confined and card.training_region:
        return card.model_copy(update={"training_region": Path(card.training_region).name})
    return card


def card_beside(path: Path) -> Path | None:
    stems = (path.stem, path.name.removesuffix(".pth.tar"), "card")
    return next((card for stem in stems if (card := path.with_name(f"{stem}.toml")).is_file()), None)


def model_file(model: str | Path) -> Path:
    """A run folder stands for the model in it."""
    path = Path(model).expanduser()
    return path / MODEL_NAME if path.is_dir() else path


def load_model(
    model: ModelLike, card: CardLike | None = None, factory: str | None = None, confined: bool = False
) -> Sampler:
    """A model file, a run folder, a `torch.nn.Module` or a function of tensors. Ours need no card."""
    if isinstance(model, Sampler):
        return _amended(model, card, confined) if card else model
    if not isinstance(model, str | Path):
        from spatialgan.models.adapters.callables import LiveModel

        name = getattr(model, "__name__", type(model).__name__)
        return _external(LiveModel(model), name, None, card, confined)
    path = model_file(model)
    require_model_file(path)
    if is_native(path):
        return load_model(load_native(path), card, confined=confined)
    return _external(Sandbox(path, factory), str(path), path, card or card_beside(path), confined)


def from_sandbox(sandbox: Sandbox, path: Path, card: CardLike, confined: bool = False) -> Sampler:
    return _external(sandbox, str(path), path, card, confined)


def _external(source: Source, name: str, path: Path | None, card: CardLike | None, confined: bool) -> Sampler:
    if card is None:
        raise _missing_card(source, name, path, confined)
    described, written = completed(load_card(card, confined), source.about), card_file(card)
    network = ExternalNetwork(source, described, source.bind(described))
    steps = (described.step, source.about.step, step_in_name(path) if path else None)
    return Sampler(
        name,
        network,
        described,
        path=path,
        card_folder=written.parent if written else path.parent if path else Path.cwd(),
        fingerprint=source.fingerprint if isinstance(source, Sandbox) else "",
        assumptions=network.assumptions(described),
        step=next((step for step in steps if step is not None), None),
        files=tuple(filter(None, (path, *(data_files(path) if path else ()), written))),
    )


def _missing_card(source: Source, name: str, path: Path | None, confined: bool) -> MissingCardError:
    error = MissingCardError(
        f"{path.name} has no card; write {path.stem}.toml beside it, or pass --card."
        if path
        else "A module or function needs a card that says how its input is coded."
    )
    error.about, error.join = source.about, lambda card: _external(source, name, path, card, confined)
    return error


def _amended(model: Sampler, card: CardLike, confined: bool) -> Sampler:
    """A card with a tile replaces the model's inputs; one without changes only what it names."""
    given, own, written = load_card(card, confined), model.card, card_file(card)
    if given.tile is None:
        for spec in given.inputs:
            index = covariate_index(spec.covariate, [each.covariate for each in own.inputs])
            own = own.with_input(index, **{key: getattr(spec, key) for key in spec.model_fields_set})
    if given.tile is None or model.native:  # ours have channels and a history that no user's card would list
        changes = {key: getattr(given, key) for key in given.model_fields_set if given.tile or key != "inputs"}
        given = load_card(own.model_copy(update=changes).model_dump())
    amended = model.with_card(given)
    return replace(amended, card_folder=written.parent, files=(*model.files, written)) if written else amended


def export(model: Callable[..., Any], card: CardLike, path: str | Path, overwrite: bool = False) -> Path:
    """Write a module as an ONNX file with its card beside it, once the graph is seen to give what the module gives."""
    from spatialgan.models.adapters.exporting import export_onnx

    path, described = Path(path).expanduser().with_suffix(".onnx"), load_card(card)
    for written in (path, path.with_suffix(".toml")):
        require_new(written, overwrite)
    with replacing(path) as partial:
        described = export_onnx(model, described, partial)
    write_whole(path.with_suffix(".toml"), described.as_toml())
    return path
