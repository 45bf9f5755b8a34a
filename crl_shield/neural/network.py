"""Training small ReLU networks in torch.

At these sizes autograd's and the optimiser's bookkeeping cost more than the arithmetic. So the
backward pass is written out, and Adam and the target's update each work on one flat tensor.
Batches are (features, batch), which suits BLAS when a layer has few inputs or outputs.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from crl_shield.neural.layers import split, weight_count
from crl_shield.support.errors import InputError, require

require("torch", "torch")
import torch  # noqa: E402
from torch import Tensor  # noqa: E402

_through_relu = torch.ops.aten.threshold_backward.default


def find_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device: {name!r} cannot be used: {error}") from None


@contextmanager
def small_batches(threads: int = 1) -> Iterator[None]:
    """More threads only wait for each other, and dead units' moments decay into slow denormals."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


class Network:
    """`copies` independent networks, each with a slowly following target."""

    def __init__(
        self, sizes: Sequence[int], copies: int, rng: np.random.Generator, device: torch.device
    ) -> None:
        weights = np.zeros(copies * weight_count(sizes), np.float32)
        for number, (matrix, bias) in enumerate(split(weights, sizes, copies), 2):
            bound = (0.1 if number == len(sizes) else 1) / math.sqrt(matrix.shape[2])
            matrix[:] = rng.uniform(-bound, bound, matrix.shape)
            bias[:] = rng.uniform(-bound, bound, bias.shape)
        self.state = torch.zeros(4, len(weights), device=device)
        """The weights, the target's, and Adam's two moments."""
        self.state[:2] = torch.from_numpy(weights)
        self.weights, self.target, self._mean, self._square = self.state
        self.gradient = torch.zeros_like(self.weights)
        self.steps = 0

        def views(flat: Tensor) -> list[tuple[Tensor, Tensor]]:
            return [(matrix, bias[..., None]) for matrix, bias in split(flat, sizes, copies)]

        self.online, self.targets = views(self.weights), views(self.target)
        self.first = [(matrix[:1], bias[:1]) for matrix, bias in self.online]
        self._gradients = views(self.gradient)

    @staticmethod
    def run(layers: list[tuple[Tensor, Tensor]], inputs: Tensor) -> list[Tensor]:
        """Through `online`, `targets` or `first`: each layer's input, and last the output."""
        values = [inputs.expand(len(layers[0][0]), -1, -1)]
        for matrix, bias in layers:
            if len(values) > 1:
                values[-1].relu_()
            values.append(torch.baddbmm(bias, matrix, values[-1]))
        return values

    def backward(self, values: list[Tensor], slope: Tensor) -> None:
        """Set `gradient` from a run through `online` and the loss's slope in its output."""
        for layer in reversed(range(len(self.online))):
            matrix, bias = self._gradients[layer]
            torch.bmm(slope, values[layer].mT, out=matrix)
            torch.sum(slope, 2, keepdim=True, out=bias)
            if layer:
                slope = _through_relu(torch.bmm(self.online[layer][0].mT, slope), values[layer], 0)

    def input_slope(self, values: list[Tensor], slope: Tensor, start: int) -> Tensor:
        """From a run through `first`, the slope in the inputs from `start` on."""
        for layer in reversed(range(1, len(self.first))):
            slope = _through_relu(torch.bmm(self.first[layer][0].mT, slope), values[layer], 0)
        return torch.bmm(self.first[0][0][:, :, start:].mT, slope)

    def descend(self, rate: float, follow: float) -> None:
        """One step of Adam down `gradient`. The target moves the share `follow` of the way."""
        self.steps += 1
        self._mean.lerp_(self.gradient, 0.1)
        self._square.mul_(0.999).addcmul_(self.gradient, self.gradient, value=0.001)
        correction = math.sqrt(1 - 0.999**self.steps)
        size = self._square.sqrt().add_(1e-8 * correction)
        self.weights.addcdiv_(self._mean, size, value=-rate * correction / (1 - 0.9**self.steps))
        self.target.lerp_(self.weights, follow)
