"""Inception I3D as research code has it, batch norm and all: the benchmark's baseline and the tests' oracle."""

import math

import torch
from torch import nn
from torch.nn import functional

# Output widths of b0, b1a, b1b, b2a, b2b and b3b.
MIXED = {
    "3b": (64, 96, 128, 16, 32, 32),
    "3c": (128, 128, 192, 32, 96, 64),
    "4b": (192, 96, 208, 16, 48, 64),
    "4c": (160, 112, 224, 24, 64, 64),
    "4d": (128, 128, 256, 24, 64, 64),
    "4e": (112, 144, 288, 32, 64, 64),
    "4f": (256, 160, 320, 32, 128, 128),
    "5b": (256, 160, 320, 32, 128, 128),
    "5c": (384, 192, 384, 48, 128, 128),
}


def pad_same(x, kernel, stride):
    padding = []
    for size, k, s in zip(x.shape[2:], kernel, stride, strict=True):
        total = max((math.ceil(size / s) - 1) * s + k - size, 0)
        padding = [total // 2, total - total // 2, *padding]
    return functional.pad(x, padding)


def pool(x, kernel, stride):
    return functional.max_pool3d(pad_same(x, kernel, stride), kernel, stride)


class Unit(nn.Module):
    def __init__(self, inputs, outputs, kernel=1, stride=1):
        super().__init__()
        self.conv3d = nn.Conv3d(inputs, outputs, kernel, stride, bias=False)
        self.bn = nn.BatchNorm3d(outputs, eps=1e-3)

    def forward(self, x):
        return self.bn(self.conv3d(pad_same(x, self.conv3d.kernel_size, self.conv3d.stride))).relu()


class Mixed(nn.Module):
    def __init__(self, inputs, b0, b1a, b1b, b2a, b2b, b3b):
        super().__init__()
        self.b0, self.b1a, self.b2a, self.b3b = (Unit(inputs, width) for width in (b0, b1a, b2a, b3b))
        self.b1b, self.b2b = Unit(b1a, b1b, 3), Unit(b2a, b2b, 3)

    def forward(self, x):
        pooled = pool(x, (3, 3, 3), (1, 1, 1))
        return torch.cat([self.b0(x), self.b1b(self.b1a(x)), self.b2b(self.b2a(x)), self.b3b(pooled)], dim=1)


class StockI3D(nn.Module):
    def __init__(self):
        super().__init__()
        self.Conv3d_1a_7x7, self.Conv3d_2b_1x1, self.Conv3d_2c_3x3 = Unit(3, 64, 7, 2), Unit(64, 64), Unit(64, 192, 3)
        inputs = 192
        for name, widths in MIXED.items():
            self.add_module(f"Mixed_{name}", Mixed(inputs, *widths))
            inputs = widths[0] + widths[2] + widths[4] + widths[5]

    def forward(self, x):
        x = pool(self.Conv3d_1a_7x7(x), (1, 3, 3), (1, 2, 2))
        x = pool(self.Conv3d_2c_3x3(self.Conv3d_2b_1x1(x)), (1, 3, 3), (1, 2, 2))
        for name in MIXED:
            if kernel := {"4b": 3, "5b": 2}.get(name):
                x = pool(x, (kernel,) * 3, (2, 2, 2))
            x = self.get_submodule(f"Mixed_{name}")(x)
        return x.mean((2, 3, 4))


def save_seeded(path):
    """Random weights on purpose, in the published file's layout, scaled so that the output depends on the input."""
    torch.manual_seed(0)
    model = StockI3D()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm3d):
            module.momentum = 1
            nn.init.uniform_(module.weight, 0.5, 1.5)
            nn.init.normal_(module.bias, std=0.2)
    with torch.no_grad():
        model(functional.interpolate(torch.rand(4, 3, 4, 6, 6) * 2 - 1, (16, 96, 96)))
    torch.save({key: value for key, value in model.state_dict().items() if "num_batches" not in key}, path)
    return path


def load(path):
    model = StockI3D()
    missing, _ = model.load_state_dict(torch.load(path, weights_only=True), strict=False)
    assert all("num_batches" in key for key in missing)
    return model.eval()
