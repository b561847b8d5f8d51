"""Moves trained weights from PyTorch to tapegrad and back, and compares the logits. weights.c has the same models."""

import subprocess
import sys
import tempfile

import numpy as np
import torch
from safetensors.torch import load_file, save_model
from torch import nn
from torch.nn import functional as F

TOLERANCE = 1e-4
STEPS = 5


class Cnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 16, 3, padding=1)
        self.norm1 = nn.BatchNorm2d(16)
        self.conv2 = nn.Conv2d(16, 32, 3, padding=1, groups=2, bias=False)
        self.norm2 = nn.BatchNorm2d(32)
        self.up = nn.ConvTranspose2d(32, 4, (2, 3))
        self.group_norm = nn.GroupNorm(2, 4)
        self.fc = nn.Linear(4 * 8 * 9, 10)

    def forward(self, x):
        x = F.max_pool2d(self.norm1(self.conv1(x)).relu(), 2)
        x = F.avg_pool2d(self.norm2(self.conv2(x)).relu(), 2)
        return self.fc(self.group_norm(self.up(x)).flatten(1))


class Sequence(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 6)
        self.conv = nn.Conv1d(6, 7, 3)
        self.lstm = nn.LSTM(7, 9, num_layers=2)
        self.layer_norm = nn.LayerNorm(9)
        self.gru = nn.GRU(9, 5)
        self.rms_norm = nn.RMSNorm(5, eps=1e-5)
        self.fc = nn.Linear(5, 10)

    def forward(self, x):
        x = self.conv(self.embedding(x).transpose(1, 2)).permute(2, 0, 1)
        x = self.gru(self.layer_norm(self.lstm(x)[0]))[0]
        return self.fc(self.rms_norm(x[-1]))


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens = nn.Embedding(10, 6)
        self.fc = nn.Linear(6, 6)
        self.head = nn.Linear(6, 10, bias=False)
        self.head.weight = self.tokens.weight

    def forward(self, x):
        return self.head(self.fc(self.tokens(x)).tanh())


class Half(nn.Module):
    """Evaluates in f32, so that the logits show the stored values and not bf16's arithmetic."""

    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(10, dtype=torch.bfloat16)

    def forward(self, x):
        if self.training:
            return self.norm(x.bfloat16())
        tensors = (self.norm.running_mean, self.norm.running_var, self.norm.weight, self.norm.bias)
        return F.batch_norm(x, *(tensor.float() for tensor in tensors))


def train(model, x):
    """Moves every weight and running statistic off its initial value."""
    labels = torch.randint(10, (len(x),))
    sgd = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(STEPS):
        sgd.zero_grad()
        F.cross_entropy(model(x), labels).backward()
        sgd.step()


def agrees(program, name, model, x, folder):
    weights, inputs, logits = f"{folder}/weights.safetensors", f"{folder}/x.npy", f"{folder}/logits.npy"
    np.save(inputs, x.numpy())
    train(model, x)
    save_model(model, weights)
    good = True
    for mode, direction in [("load", "from PyTorch"), ("train", "to PyTorch")]:
        subprocess.run([program, name, mode, weights, inputs, logits], check=True)
        if mode == "train":
            model.load_state_dict(load_file(weights), strict=True)
        expected = model.eval()(x).detach().numpy()
        difference = np.abs(np.load(logits) - expected).max()
        print(f"{name} {direction}: logits up to {np.abs(expected).max():.2g} differ by {difference:.2g}")
        counts = [int(value) for key, value in model.state_dict().items() if key.endswith("num_batches_tracked")]
        good &= difference <= TOLERANCE and all(count == STEPS for count in counts)
    return good


def main(program):
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        results = [
            agrees(program, "cnn", Cnn(), torch.randn(16, 1, 28, 28), folder),
            agrees(program, "sequence", Sequence(), torch.randint(20, (16, 12)), folder),
            agrees(program, "tied", Tied(), torch.randint(10, (16,)), folder),
            agrees(program, "half", Half(), 3 * torch.randn(16, 10) + 5, folder),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
