"""pix2pix's networks as ordinary modules, laid out so that their weights have the keys of real checkpoints."""

import torch
from torch import nn
from torch.nn import functional


class Level(nn.Module):
    def __init__(self, layers, skips=True):
        super().__init__()
        self.model, self.skips = nn.Sequential(*layers), skips

    def forward(self, cells):
        return torch.cat([cells, self.model(cells)], 1) if self.skips else self.model(cells)


class UNet(nn.Module):
    def __init__(self, channels, filters=64, depth=8, norm=nn.BatchNorm2d, dropout=True):
        super().__init__()
        widths = [filters * min(2**level, 8) for level in range(depth)]
        halving = {"kernel_size": 4, "stride": 2, "padding": 1, "bias": norm is not nn.BatchNorm2d}
        inner = None
        for level in range(depth - 1, 0, -1):
            outside, inside = widths[level - 1 : level + 1]
            layers = [
                nn.LeakyReLU(0.2),
                nn.Conv2d(outside, inside, **halving),
                *([norm(inside), inner] if inner else []),
            ]
            layers += [nn.ReLU(), nn.ConvTranspose2d(inside * (2 if inner else 1), outside, **halving), norm(outside)]
            inner = Level(layers + [nn.Dropout()] * (dropout and 4 <= level < depth - 1))
        ends = [nn.ReLU(), nn.ConvTranspose2d(2 * filters, 1, 4, 2, 1), nn.Tanh()]
        self.model = Level([nn.Conv2d(channels, filters, **halving), inner, *ends], skips=False)

    def forward(self, condition):
        return self.model(condition)


class Residual(nn.Module):
    def __init__(self, width, dropout):
        super().__init__()
        first, second = (
            [nn.ReflectionPad2d(1), nn.Conv2d(width, width, 3), nn.InstanceNorm2d(width)] for _ in range(2)
        )
        self.conv_block = nn.Sequential(*first, nn.ReLU(), *[nn.Dropout()] * dropout, *second)

    def forward(self, cells):
        return cells + self.conv_block(cells)


class ResNet(nn.Module):
    def __init__(self, channels, filters=64, blocks=9, dropout=False):
        super().__init__()

        def stage(layer):
            return [layer, nn.InstanceNorm2d(layer.out_channels), nn.ReLU()]

        layers = [nn.ReflectionPad2d(3), *stage(nn.Conv2d(channels, filters, 7))]
        layers += [part for size in (1, 2) for part in stage(nn.Conv2d(size * filters, 2 * size * filters, 3, 2, 1))]
        layers += [Residual(4 * filters, dropout) for _ in range(blocks)]
        layers += [
            part
            for size in (2, 1)
            for part in stage(nn.ConvTranspose2d(2 * size * filters, size * filters, 3, 2, 1, 1))
        ]
        self.model = nn.Sequential(*layers, nn.ReflectionPad2d(3), nn.Conv2d(filters, 1, 7), nn.Tanh())

    def forward(self, condition):
        return self.model(condition)


class PatchGan(nn.Module):
    def __init__(self, channels, filters=64):
        super().__init__()
        layers = [nn.Conv2d(channels, filters, 4, 2, 1), nn.LeakyReLU(0.2)]
        for size, stride in ((1, 2), (2, 2), (4, 1)):
            wider = 2 * size * filters
            layers += [
                nn.Conv2d(size * filters, wider, 4, stride, 1, bias=False),
                nn.BatchNorm2d(wider),
                nn.LeakyReLU(0.2),
            ]
        self.model = nn.Sequential(*layers, nn.Conv2d(8 * filters, 1, 4, 1, 1))

    def forward(self, pair):
        return self.model(pair)


class Training:
    """A small U-Net with dropout against a PatchGAN, with L1 at weight 100, scaled down so that seconds are of use."""

    def __init__(self, channels, filters=16):
        self.generator, self.judge = UNet(channels, filters, 6), PatchGan(channels + 1, filters)
        self.optimisers = [
            torch.optim.Adam(each.parameters(), 2e-4, (0.5, 0.999)) for each in (self.judge, self.generator)
        ]

    def _verdict(self, condition, cells, truth):
        logits = self.judge(torch.cat([condition, cells], 1))
        return functional.binary_cross_entropy_with_logits(logits, torch.full_like(logits, truth))

    def step(self, condition, real, valid=None):
        fake = self.generator(condition)
        fake = fake if valid is None else torch.where(valid > 0, fake, real)
        losses = (
            lambda: (self._verdict(condition, real, 1.0) + self._verdict(condition, fake.detach(), 0.0)) / 2,
            lambda: self._verdict(condition, fake, 1.0) + 100 * functional.l1_loss(fake, real),
        )
        for optimiser, loss in zip(self.optimisers, losses, strict=True):
            optimiser.zero_grad()
            loss().backward()
            optimiser.step()
