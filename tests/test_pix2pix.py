"""Weights of pix2pix and its usual variants give what their own module gives, under one of the modes on offer."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

from benchmarks.pix2pix import ResNet, UNet
from spatialgan import Card
from spatialgan.errors import ModelError
from spatialgan.models.adapters.pix2pix import Pix2Pix
from spatialgan.models.adapters.weights import Checkpoint
from tests.making import TOWN_CARD

CARD = Card(**TOWN_CARD | {"tile": (64, 128)})
CONDITION = np.random.default_rng(0).random((2, 6, 64, 128), np.float32)
NORMS = (nn.BatchNorm2d, nn.InstanceNorm2d)
CONVOLUTIONS = (nn.Conv2d, nn.ConvTranspose2d)


def edited(module, kinds, replacement):
    """With each layer of these kinds replaced by the list that `replacement` gives for it."""
    for sequence in [each for each in module.modules() if isinstance(each, nn.Sequential)]:
        layers = [new for layer in sequence for new in (replacement(layer) if isinstance(layer, kinds) else [layer])]
        del sequence[:]
        sequence.extend(layers)
    return module


def resizing(mode, padded=True, nested=False):
    def replacement(layer):
        convolution = nn.Conv2d(layer.in_channels, layer.out_channels, 3, padding=int(not padded))
        layers = [nn.Upsample(scale_factor=2, mode=mode), *[nn.ReflectionPad2d(1)] * padded, convolution]
        return [nn.Sequential(*layers)] if nested else layers

    return nn.ConvTranspose2d, replacement


def without_bias(layer):
    layer.bias = None
    return [layer]


def u_net(**options):
    return UNet(6, 4, 6, dropout=False, **options)


def res_net():
    return ResNet(6, 4, 2)


def tracked(layer):
    return [nn.InstanceNorm2d(layer.num_features, track_running_stats=True)]


def replicating(layer):
    return [nn.ReplicationPad2d(1) if layer.padding[0] == 1 else layer]


VARIANTS = {
    "U-Net": (u_net, {}),
    "U-Net in eval mode": (lambda: u_net().eval(), {"mode": "eval"}),
    "instance norm": (lambda: u_net(norm=nn.InstanceNorm2d), {}),
    "ResNet": (res_net, {}),
    "replicate padding": (lambda: edited(res_net(), nn.ReflectionPad2d, replicating), {"padding": "replicate"}),
    "identity for a norm": (lambda: edited(u_net(), NORMS, lambda _: [nn.Identity()]), {}),
    "identity and a bias": (lambda: edited(res_net(), NORMS, lambda _: [nn.Identity()]), {"norm": "none"}),
    "U-Net without norms": (lambda: edited(u_net(norm=nn.InstanceNorm2d), NORMS, lambda _: []), {}),
    "ResNet without norms": (lambda: edited(res_net(), NORMS, lambda _: []), {}),
    "no bias": (lambda: edited(res_net(), CONVOLUTIONS, without_bias), {"norm": "instance"}),
    "tracked": (lambda: edited(res_net(), NORMS, tracked), {}),
    "tracked in eval mode": (lambda: edited(res_net(), NORMS, tracked).eval(), {"mode": "eval"}),
    "group norm": (lambda: u_net(norm=lambda width: nn.GroupNorm(2, width)), {"norm": "group", "norm_groups": 2}),
    "no tanh": (lambda: edited(u_net(), nn.Tanh, lambda _: []), {"activation": "none"}),
    "U-Net, bilinear": (lambda: edited(u_net(), *resizing("bilinear")), {}),
    "U-Net, nested": (lambda: edited(u_net(), *resizing("nearest", nested=True)), {"resize": "nearest"}),
    "U-Net, unpadded": (lambda: edited(u_net(), *resizing("nearest", padded=False)), {}),
    "ResNet, bilinear": (lambda: edited(res_net(), *resizing("bilinear")), {}),
    "ResNet, unpadded": (lambda: edited(res_net(), *resizing("nearest", padded=False)), {}),
    **{
        f"{wrap.__module__}.{wrap.__name__}": (
            lambda wrap=wrap: edited(u_net(), CONVOLUTIONS, lambda layer: [wrap(layer)]).eval(),
            {"mode": "eval"},
        )
        for home in (nn.utils, parametrizations)
        for wrap in (home.spectral_norm, home.weight_norm)
    },
}


def opened(weights):
    return Pix2Pix(Checkpoint(dict(weights), None), "g.pth")


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_is_inferred_or_on_offer(name):
    torch.manual_seed(0)
    build, changes = VARIANTS[name]
    module = build()
    training = module.training
    with torch.no_grad():
        for _ in range(3):  # so that there are statistics to store
            module.train()(torch.from_numpy(CONDITION))
        wanted = torch.cat([module.train(training)(tile[None]) for tile in torch.from_numpy(CONDITION)]).numpy()
    network = opened(module.state_dict())
    np.testing.assert_allclose(network.bind(CARD.model_copy(update=changes)).run(CONDITION, 0, 1)[0], wanted, atol=2e-4)
    if changes:
        usual = network.bind(CARD)
        assert changes in [mode.changes for mode in usual.binding.modes]
        assert not np.allclose(usual.run(CONDITION, 0, 1)[0], wanted, atol=2e-4)


def test_dropout_is_the_noise_and_is_on_offer_where_the_keys_cannot_show_it():
    u_net, res_net = opened(UNet(6, 4, 6).state_dict()), opened(ResNet(6, 4, 2, dropout=True).state_dict())
    assert "dropout switched off" in u_net.bind(CARD).binding.assumed[0]
    assert {"dropout": True} in [mode.changes for mode in u_net.bind(CARD).binding.modes]
    for runner in (u_net.bind(CARD.model_copy(update={"dropout": True})), res_net.bind(CARD)):
        draws = runner.run(CONDITION, 0, 2)
        assert not np.allclose(draws[0], draws[1])
        np.testing.assert_array_equal(draws, runner.run(CONDITION, 0, 2))


def test_layers_that_would_be_left_out_are_refused():
    weights = res_net().state_dict() | {"model.10.attention.gate": torch.ones(1)}
    with pytest.raises(ModelError, match=r"other than pix2pix.*model\.10\.attention"):
        opened(weights)


def test_the_card_picks_one_of_several_generators():
    modules = nn.ModuleDict({"netG_A": res_net(), "netG_B": res_net()})
    network = opened(modules.state_dict())
    with pytest.raises(ModelError, match="'netG_A', 'netG_B'; name one"):
        network.bind(CARD)
    output = network.bind(CARD.model_copy(update={"weights": "netG_B"})).run(CONDITION, 0, 1)[0]
    np.testing.assert_allclose(output, modules["netG_B"](torch.from_numpy(CONDITION)).detach(), atol=1e-4)
