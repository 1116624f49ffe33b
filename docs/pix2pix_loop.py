"""A small pix2pix, in that project's own names, trained on a made map. Remedies are written against it."""

import numpy as np
import torch
from scipy import ndimage
from torch import nn

import spatialgan

seed = 0
steps = 300
tile = 32
batch_size = 4
lr = 1e-3
torch.manual_seed(seed)
random = np.random.default_rng(seed)


def smooth(width):
    field = ndimage.gaussian_filter(np.random.default_rng(int(10 * width)).normal(size=(192, 192)), width)
    return (field - field.mean()) / field.std()


rain, classes = smooth(14), (smooth(3) > 0.5) * 1
lakes = np.zeros_like(rain)  # cells that must stay empty; this map has none
growth = 5 + rain + classes + 0.5 * smooth(1)
data = spatialgan.dataset_from_arrays(
    {"rain": rain, "forest": classes}, growth, kind="continuous", legends={"forest": {}}
)
maps = [
    torch.tensor(np.array(each), dtype=torch.float32)
    for each in ([rain, classes == 0, classes == 1], [growth / 6 - 1], [lakes])
]
input_nc, output_nc = 3, 1
card = {
    "tile": tile,
    "mode": "train",
    "inputs": [{"covariate": "rain"}, {"covariate": "forest", "classes": [0, 1]}],
    "output": {"scale": 6, "offset": 6},
}

norm_layer = nn.Identity
padding_mode = "reflect"
up_layer = lambda wide, narrow: nn.ConvTranspose2d(wide, narrow, 4, 2, 1)
skip_layer = lambda wide, narrow: None


def block(before, after, stride):
    return nn.Conv2d(before, after, 3, stride, 1, padding_mode=padding_mode), norm_layer(after), nn.ReLU()


class Generator(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first = nn.Sequential(*block(inputs, 16, 1))
        self.rest = nn.Sequential(*block(16, 32, 2), nn.Dropout(0.1), *block(32, 32, 1), up_layer(32, outputs))
        self.skip = skip_layer(16, outputs)

    def forward(self, condition):
        cells = self.first(condition)
        return torch.tanh(self.rest(cells) + (self.skip(cells) if self.skip else 0))


def Discriminator(inputs):
    layers = nn.Conv2d(inputs, 16, 4, 2, 1), nn.LeakyReLU(0.2), nn.Conv2d(16, 32, 4, 2, 1), nn.LeakyReLU(0.2)
    return nn.Sequential(*layers, nn.Conv2d(32, 1, 3, 1, 1))


def criterionGAN(scores, is_real):
    return nn.functional.binary_cross_entropy_with_logits(scores, torch.full_like(scores, is_real))


def random_patches():
    corners = random.integers(0, np.subtract(classes.shape, tile - 1), (batch_size, 2))
    return [
        torch.stack([each[:, row : row + tile, column : column + tile] for row, column in corners]) for each in maps
    ]


patches = random_patches
netG = Generator(input_nc, output_nc)
netD = Discriminator(input_nc + output_nc)
optimizer_G, optimizer_D = (torch.optim.Adam(net.parameters(), lr, (0.5, 0.999)) for net in (netG, netD))

for _ in range(steps):
    real_A, real_B, forbidden = patches()
    fake_B = netG(real_A)

    pred_real = netD(torch.cat([real_A, real_B], 1))
    pred_fake = netD(torch.cat([real_A, fake_B.detach()], 1))
    loss_D = (criterionGAN(pred_real, True) + criterionGAN(pred_fake, False)) / 2
    optimizer_D.zero_grad()
    loss_D.backward()
    optimizer_D.step()

    pred_G = netD(torch.cat([real_A, fake_B], 1))
    loss_G_L1 = 100 * nn.functional.l1_loss(fake_B, real_B)
    loss_G = criterionGAN(pred_G, True) + loss_G_L1
    optimizer_G.zero_grad()
    loss_G.backward()
    optimizer_G.step()

if __name__ == "__main__":
    print(spatialgan.diagnose(netG, data, card))
