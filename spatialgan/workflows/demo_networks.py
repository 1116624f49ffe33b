"""Small networks of the kind that people write themselves, each trained with one common mistake or with none."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spatialgan.data import valley
from spatialgan.data.dataset import Dataset
from spatialgan.data.town import LEGEND
from spatialgan.models.device import one_thread
from spatialgan.models.loading import export, load_card
from spatialgan.storage import write_whole

TILE, BATCH, WIDTH = 32, 6, 12
LAGS = [
    (0, 0),
    *((down * step, across * step) for step in (1, 2, 3, 5, 8) for down, across in ((0, 1), (1, 0), (1, 1), (1, -1))),
]
TRAINING_DAYS = 256
DEGREES, METRES = (5.0, 5.0), (1000.0, 300.0)  # the mean and spread that inputs are standardised by
ROAD_METRES = (700.0, 600.0)
VALLEY_CARD: dict[str, Any] = {
    "tile": TILE,
    "inputs": [
        {"covariate": "coarse_temperature", "input": "coarse", "factor": valley.FACTOR}
        | {"mean": DEGREES[0], "std": DEGREES[1]},
        {"covariate": "elevation", "input": "elevation", "mean": METRES[0], "std": METRES[1]},
    ],
    "output": {"scale": DEGREES[1], "offset": DEGREES[0]},
}
TOWN_CARD: dict[str, Any] = {
    "tile": 64,
    "inputs": [
        {"covariate": "landuse", "classes": list(LEGEND)},
        {"covariate": "road_distance", "mean": ROAD_METRES[0], "std": ROAD_METRES[1]},
    ],
    "output": {"kind": "rate"},
}


@dataclass(frozen=True)
class Design:
    """A downscaler's choices. The defaults are the sound ones."""

    squared_error: bool = False
    instance_norm: bool = False
    transposed: bool = False
    loss_margin: int = 0  # cells at the rim that the loss leaves out
    steps: int = 1200


def _layer(inputs: int, outputs: int, size: int = 3, padding: Any = "replicate") -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, padding_mode=padding)


class Downscaler(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design = design
        padding = "zeros" if design.loss_margin else "replicate"
        norm = nn.InstanceNorm2d(WIDTH, affine=True) if design.instance_norm else nn.Identity()
        last: list[nn.Module] = [_layer(WIDTH, 1, padding=padding)]
        if design.transposed:
            last = [nn.Conv2d(WIDTH, WIDTH, 3, 2, 1), nn.SiLU(), nn.ConvTranspose2d(WIDTH, 1, 3, 2, 1, 1)]
        first = [_layer(2, WIDTH, 5, padding), norm, nn.SiLU(), _layer(WIDTH, WIDTH, padding=padding), nn.SiLU()]
        self.mean = nn.Sequential(*first, *last)
        self.texture = nn.Conv2d(1, 1, 7, padding=3, padding_mode="circular", bias=False)
        nn.init.uniform_(self.texture.weight, 0, 0.01)

    def forward(self, coarse: Tensor, elevation: Tensor, noise: Tensor) -> Tensor:
        smooth = functional.interpolate(coarse, scale_factor=valley.FACTOR, mode="bilinear")
        field = self.mean(torch.cat([smooth, elevation], 1)) + self.texture(noise)
        if self.design.instance_norm:
            return field
        field = field + smooth
        if self.design.loss_margin:
            return field
        # As in many downscalers, a last layer makes the field average back to the coarse cells.
        return field + _spread(coarse - functional.avg_pool2d(field, valley.FACTOR))


def _spread(coarse: Tensor) -> Tensor:
    return functional.interpolate(coarse, scale_factor=valley.FACTOR)


def _crps(first: Tensor, second: Tensor, observed: Tensor) -> Tensor:
    return ((first - observed).abs() + (second - observed).abs() - (first - second).abs()).mean() / 2


def _texture_crps(*fields: Tensor) -> Tensor:
    """Of the cells, and of the differences between cells some way apart, which tell how smooth a field is."""
    steps = [(lag, axis) for lag in (1, 3) for axis in (2, 3)]
    return _crps(*fields) + sum(_crps(*(each - each.roll(*step) for each in fields)) for step in steps) / 2


def _patches(random: np.random.Generator, *stacks: Tensor) -> list[Tensor]:
    """The same squares of (scenes, channels, rows, columns) stacks, on the coarsest one's cells."""
    sides = [stack.shape[-1] for stack in stacks]
    cells = TILE * min(sides) // max(sides)
    scenes = random.integers(max(map(len, stacks)), size=BATCH)
    corners = random.integers(min(sides) - cells + 1, size=(BATCH, 2))

    def cut(stack: Tensor, scene: int, row: int, column: int) -> Tensor:
        fine = stack.shape[-1] // min(sides)
        return stack[scene % len(stack), :, fine * row : fine * (row + cells), fine * column : fine * (column + cells)]

    return [
        torch.stack([cut(stack, at, *corner) for at, corner in zip(scenes, corners, strict=True)]) for stack in stacks
    ]


def _fit(network: nn.Module, loss: Any, steps: int) -> None:
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps)
    with one_thread():
        for _ in range(steps):
            optimiser.zero_grad()
            loss().backward()
            optimiser.step()
            schedule.step()
    network.eval()


def _standard(values: np.ndarray, by: tuple[float, float]) -> Tensor:
    return torch.tensor((values - by[0]) / by[1], dtype=torch.float32).reshape(-1, 1, *values.shape[-2:])


def _training_days() -> list[Tensor]:
    """Fine and coarse temperatures on other days than the built-in data set's, and the elevation."""
    temperatures = [_standard(each, DEGREES) for each in valley.temperatures(TRAINING_DAYS, seed=1)]
    return [*temperatures, _standard(valley.elevation(), METRES)]


def train_downscaler(path: Path, design: Design) -> None:
    torch.manual_seed(0)
    network, random = Downscaler(design), np.random.default_rng(0)
    stacks = _training_days()
    kept = slice(design.loss_margin, TILE - design.loss_margin)

    def loss() -> Tensor:
        fine, coarse, elevation = _patches(random, *stacks)
        fields = [network(coarse, elevation, torch.randn_like(fine)) for _ in range(2)]
        first, second, observed = (each[..., kept, kept] for each in (*fields, fine))
        if design.transposed:  # with a loss that is blind to single cells
            return _texture_crps(*(functional.avg_pool2d(each, 2) for each in (first, second, observed)))
        return functional.mse_loss(first, observed) if design.squared_error else _texture_crps(first, second, observed)

    _fit(network, loss, design.steps)
    export(network, VALLEY_CARD, path)


def _normalised(*layers: nn.Module) -> list[nn.Module]:
    return [*layers, nn.BatchNorm2d(layers[-1].get_parameter("weight").shape[0]), nn.ReLU()]


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        halves = [_normalised(nn.ReflectionPad2d(1), nn.Conv2d(width, width, 3)) for _ in range(2)]
        self.conv_block = nn.Sequential(*halves[0], *halves[1][:-1])

    def forward(self, cells: Tensor) -> Tensor:
        return cells + self.conv_block(cells)


def resnet(inputs: int) -> nn.Sequential:
    """With batch norm. Its layers are named as in pix2pix, so that its weights open with no code."""
    return nn.Sequential(
        *_normalised(nn.ReflectionPad2d(2), nn.Conv2d(inputs, WIDTH, 5)),
        *_normalised(nn.Conv2d(WIDTH, 2 * WIDTH, 3, 2, 1)),
        Block(2 * WIDTH),
        *_normalised(
            nn.Upsample(scale_factor=2, mode="bilinear"), nn.ReflectionPad2d(1), nn.Conv2d(2 * WIDTH, WIDTH, 3)
        ),
        nn.ReflectionPad2d(2),
        nn.Conv2d(WIDTH, 1, 5),
    )


def train_with_batch_norm(path: Path, steps: tuple[int, int] = (300, 3000)) -> None:
    """A downscaler whose batch statistics are frozen after the first steps. Its card says to use each tile's own."""
    torch.manual_seed(0)
    network, random, stacks = resnet(3), np.random.default_rng(0), _training_days()

    def loss() -> Tensor:
        fine, coarse, elevation = _patches(random, *stacks)
        condition = functional.interpolate(coarse, scale_factor=valley.FACTOR, mode="bilinear"), elevation
        first, second = (network(torch.cat([*condition, torch.randn_like(fine)], 1)) for _ in range(2))
        return _texture_crps(first, second, fine)

    for count in steps:
        _fit(network, loss, count)  # which leaves it in eval mode
    torch.save(network.state_dict(prefix="model."), path)
    coarse, elevation = (spec | {"input": None} for spec in VALLEY_CARD["inputs"])
    running = {"noise_channels": 1, "activation": "none", "mode": "train"}
    card = VALLEY_CARD | running | {"inputs": [coarse | {"upsample": "bilinear"}, elevation]}
    write_whole(path.with_suffix(".toml"), load_card(card).as_toml())


class HouseRates(nn.Module):
    """A rate for each cell from the covariates within `reach` of it, times a smooth random field of mean 1."""

    def __init__(self, reach: int) -> None:
        super().__init__()
        layers = [_layer(len(LEGEND) + 1, WIDTH, 2 * reach + 1), nn.SiLU(), _layer(WIDTH, WIDTH, 1), nn.SiLU()]
        self.mean = nn.Sequential(*layers, _layer(WIDTH, 1, 1))
        self.texture = nn.Conv2d(1, 1, 11, padding=5, padding_mode="circular", bias=False)
        nn.init.uniform_(self.texture.weight, 0, 0.05)

    def field(self, noise: Tensor) -> Tensor:
        return torch.exp(self.texture(noise) - self.texture.weight.square().sum() / 2)

    def forward(self, condition: Tensor, noise: Tensor) -> Tensor:
        return self.mean(condition).exp() * self.field(noise)


def train_house_rates(path: Path, data: Dataset, reach: int = 0, skips_lake: bool = False, steps: int = 2000) -> None:
    """The rates by their Poisson likelihood, and then the field by the covariance of what they leave."""
    torch.manual_seed(0)
    network, random, scene = HouseRates(reach), np.random.default_rng(0), data.study.mosaic
    classes = torch.tensor(scene.covariates[0] == np.array(list(LEGEND))[:, None, None])[None].float()
    condition = torch.cat([classes, _standard(scene.covariates[1], ROAD_METRES)], 1)
    houses, counted = torch.tensor(scene.target)[None], torch.tensor(~(scene.forbidden & skips_lake))[None, None]

    def surprise() -> Tensor:
        tiles, counts, weights = _patches(random, condition, houses, counted)
        kept = slice(reach, TILE - reach)
        each = functional.poisson_nll_loss(network.mean(tiles), counts, reduction="none")
        return (each * weights)[..., kept, kept].mean()

    _fit(network.mean, surprise, steps)
    rates = network.mean(condition).exp().detach() * counted
    left = (houses - rates) * counted
    wanted = (_lagged(left) - rates.mean() * (torch.arange(len(LAGS)) == 0)) / _lagged(rates)
    _fit(network.texture, lambda: (_lagged(network.field(torch.randn(1, 1, 96, 96)) - 1) - wanted).square().sum(), 400)
    export(network.eval(), TOWN_CARD, path)


def _lagged(cells: Tensor) -> Tensor:
    """The mean product of cells that lie each of the lags apart."""
    return torch.stack([(cells * cells.roll(lag, (2, 3))).mean() for lag in LAGS])
