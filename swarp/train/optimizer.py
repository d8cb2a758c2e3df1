"""Adam and Muon over one flat vector of weights, with no read of the device.

Torch's own optimisers take several operations for each tensor, and import its compiler, which adds
a second to every run. The tests compare these with them.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import torch
from torch import Tensor, nn

BETAS = (0.9, 0.999)
EPSILON = 1e-5

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
"""The odd quintic that Muon iterates to bring each singular value near 1."""

NEWTON_SCHULZ_STEPS = 3
"""Muon usually takes 5. With layers this small, the last two cost time and save no samples."""

MUON_RMS = 0.4
"""The root mean square of a Muon step over the rate. That of an Adam step is usually about 0.2."""


def views(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """`flat`, cut into the shapes of some tensors."""
    parts = flat.split([each.numel() for each in like])
    return [part.view_as(each) for part, each in zip(parts, like, strict=True)]


def flatten(parameters: Sequence[nn.Parameter], gradient: Tensor) -> Tensor:
    """Move parameters into one new vector, and make their `grad`s parts of `gradient`."""
    flat = torch.cat([parameter.detach().flatten() for parameter in parameters])
    pairs = zip(views(flat, parameters), views(gradient, parameters), strict=True)
    for parameter, (data, grad) in zip(parameters, pairs, strict=True):
        parameter.data, parameter.grad = data, grad
    return flat


def orthogonalized(matrices: Tensor) -> Tensor:
    """A batch of wide matrices, with their singular values brought near 1. Zero rows stay zero."""
    linear, cubic, quintic = NEWTON_SCHULZ
    norms = torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True)
    x: Tensor = matrices / norms.clamp_min(1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = torch.bmm(x, x.mT)
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear
        )
    return x


class Optimizer:
    """Moves `parameters` against `gradient`: the `matrices` among them by Muon, the rest by Adam.

    Args:
        dtype: that in which Muon orthogonalises its steps.

    Attributes:
        weights: all the parameters, as one vector.
        rates: the learning rate of each of its entries.
    """

    def __init__(
        self,
        parameters: Sequence[nn.Parameter],
        gradient: Tensor,
        matrices: Collection[nn.Parameter] = (),
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.gradient, self.weights = gradient, flatten(parameters, gradient)
        self.rates, self._mean, self._square, self._ahead, self._direction = (
            torch.zeros_like(gradient) for _ in range(5)
        )
        self._count = gradient.new_zeros(())
        self._betas = gradient.new_tensor(BETAS)
        self._gains = 1 - self._betas
        # Matrices with the same longer side are padded with rows of zeros, and taken as one batch.
        by_width: dict[int, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        chosen = {id(matrix) for matrix in matrices}
        ahead, direction = views(self._ahead, parameters), views(self._direction, parameters)
        for parameter, source, target in zip(parameters, ahead, direction, strict=True):
            if id(parameter) in chosen:
                tall = parameter.shape[0] > parameter.shape[1]
                pair = (source.T, target.T) if tall else (source, target)
                by_width[max(parameter.shape)].append(pair)
        self._batches = []
        for width, pairs in by_width.items():
            shape = (len(pairs), max(len(source) for source, _ in pairs), width)
            self._batches.append((gradient.new_zeros(shape, dtype=dtype), pairs))

    def step(self, wanted: Tensor) -> None:
        """Take a step if `wanted` is 1, and change nothing if it is 0. The gradient is finite."""
        gradient, gains = self.gradient, self._gains * wanted
        self._mean.lerp_(gradient, gains[0])
        self._square.lerp_(gradient * gradient, gains[1])
        corrections = 1 - self._betas ** self._count.add_(wanted).clamp_min(1)
        size = (self._square / corrections[1]).sqrt_().add_(EPSILON).mul_(corrections[0])
        torch.div(self._mean, size, out=self._direction)
        if self._batches:
            torch.lerp(gradient, self._mean, BETAS[0], out=self._ahead)  # Nesterov's momentum
        for batch, pairs in self._batches:
            for padded, (source, _) in zip(batch, pairs, strict=True):
                padded[: len(source)] = source
            steps = orthogonalized(batch).mul_(MUON_RMS * math.sqrt(batch.shape[-1]))
            for padded, (_, target) in zip(steps, pairs, strict=True):
                target.copy_(padded[: len(target)])
        self.weights.addcmul_(self._direction.mul_(wanted), self.rates, value=-1)

    def state_dict(self) -> dict[str, Tensor]:
        return {"count": self._count, "mean": self._mean, "square": self._square}

    def load_state_dict(self, stored: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            tensor.copy_(stored[name])
