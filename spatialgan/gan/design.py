"""What is settled before the first step: the card, the network's shape and any maps of places."""

from typing import NamedTuple

from spatialgan.data.dataset import Dataset
from spatialgan.data.targets import Count
from spatialgan.gan.blueprint import design_architecture, design_card
from spatialgan.gan.field_blueprint import design_field
from spatialgan.gan.place_maps import PlaceMaps, fit_place_maps
from spatialgan.gan.settings import TrainSettings
from spatialgan.gan.split import Split
from spatialgan.models.architecture import Architecture, FieldArchitecture
from spatialgan.models.card import Card
from spatialgan.models.native import NativeNetwork
from spatialgan.models.sampler import Sampler


class Design(NamedTuple):
    card: Card
    architecture: Architecture | FieldArchitecture
    maps: PlaceMaps | None
    resumed: bool = False  # so the architecture is final, and the weights come from the run's state


def design_for(dataset: Dataset, split: Split, settings: TrainSettings, earlier: Sampler | None = None) -> Design:
    """A run that goes on keeps the design of its `earlier` model, which its weights were fitted to."""
    if earlier and isinstance(earlier.network, NativeNetwork):
        card, architecture = earlier.card, earlier.network.architecture
        return Design(
            card,
            architecture,
            architecture.place_maps and fit_place_maps(dataset, split, card, architecture),
            resumed=True,
        )
    if isinstance(dataset.target, Count):
        card = design_card(dataset, split.training)
        architecture = design_architecture(dataset, card, split.training, settings.supervised)
    else:
        card, architecture = design_field(dataset, split, settings)
    maps = fit_place_maps(dataset, split, card, architecture) if settings.places and settings.supervised else None
    return Design(card, architecture.with_place_maps(maps.maps.shape) if maps else architecture, maps)
