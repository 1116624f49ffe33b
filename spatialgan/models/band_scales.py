"""Between a continuous band's own units and the scale on which our network makes it."""

from torch import Tensor

from spatialgan.models.architecture import Band


def standardised(band: Band, values: Tensor) -> Tensor:
    values = values.clamp(min=1e-30).log() if band.logarithmic else values
    values = values if band.root_from is None else (values - band.root_from).clamp(min=0).sqrt()
    return (_bounded(band, values) - band.mean) / band.std


def in_units(band: Band, standard: Tensor) -> Tensor:
    values = _bounded(band, standard * band.std + band.mean)
    values = values if band.root_from is None else band.root_from + values.square()
    return values.exp() if band.logarithmic else values


def _bounded(band: Band, values: Tensor) -> Tensor:
    return values if band.floor is band.ceiling is None else values.clamp(band.floor, band.ceiling)
