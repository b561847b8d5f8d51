"""Times likelihood.c, whose path is the argument, beside the same in PyTorch. It fails unless their numbers agree."""

import subprocess
import sys
import time

import torch

LEAST_STEPS = 5
TYPES = {"f64": (torch.float64, 1e-9), "f32": (torch.float32, 2e-3)}  # with the tolerance of each


def in_torch(n: int, dtype: torch.dtype) -> list[float]:
    x = torch.linspace(0, 5, n, dtype=dtype)
    y, identity, squared_distances = (x**2).sin()[:, None], torch.eye(n, dtype=dtype), (x[:, None] - x) ** 2
    length, signal, noise = logs = [torch.tensor(value, dtype=dtype, requires_grad=True) for value in (0, 0, -2)]
    times: list[float] = []
    while len(times) < LEAST_STEPS or sum(times) < 0.5:
        before = time.process_time()
        kernel = signal.exp() * (squared_distances * (-0.5 * (-2 * length).exp())).exp()
        factor = torch.linalg.cholesky(kernel + noise.exp() * identity)
        white = torch.linalg.solve_triangular(factor, y, upper=False)
        loss = 0.5 * white.square().sum() + factor.diagonal().log().sum()
        slopes = torch.autograd.grad(loss, logs)
        times.append(time.process_time() - before)
    return [1e6 * min(times), loss.item(), *(slope.item() for slope in slopes)]


def main() -> None:
    print("| points | type | tapegrad | PyTorch | ratio |\n|---|---|---|---|---|")
    for n in (200, 1000):
        for name, (dtype, tolerance) in TYPES.items():
            ours = [float(word) for word in subprocess.check_output([sys.argv[1], str(n), name]).split()]
            theirs = in_torch(n, dtype)
            torch.testing.assert_close(ours[1:], theirs[1:], rtol=tolerance, atol=tolerance)
            print(f"| {n} | {name} | {ours[0]:,.0f} | {theirs[0]:,.0f} | {theirs[0] / ours[0]:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
