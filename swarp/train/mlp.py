"""The default actor and every critic: two hidden layers, with their backward pass written out."""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from swarp.train.normalizers import DTYPE


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, dtype=DTYPE)
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
    return layer


def over_team(values: Tensor, divisor: int | None = None) -> Tensor:
    """The mean of `[batch, agents, size]` over the agents, or their sum over `divisor`.

    On a CPU, pooling takes a quarter of the instructions that `mean(1)` does for a small team.
    """
    image, window = values[None].permute(0, 3, 1, 2), (1, values.shape[1])
    return nn.functional.avg_pool2d(image, window, divisor_override=divisor)[0, :, :, 0].T


def _apply(
    layer: nn.Linear, inputs: Tensor, other: nn.Linear | None = None, shared: Tensor | None = None
) -> Tensor:
    """`layer(inputs)` for each agent, plus `other(shared)` of its team if there is such a layer."""
    if other is None or shared is None:
        return nn.functional.linear(inputs, layer.weight, layer.bias)
    start = nn.functional.linear(shared, other.weight, other.bias + layer.bias)
    return start.repeat_interleave(len(inputs) // len(shared), 0).addmm_(inputs, layer.weight.T)


def _store_gradients(layer: nn.Linear, inputs: Tensor, grad: Tensor) -> None:
    torch.mm(grad.T, inputs, out=layer.weight.grad)
    torch.sum(grad, 0, out=layer.bias.grad)


def _signed(values: Tensor) -> Tensor:
    """A view with the same signs and zeros. A CPU compares bfloat16 much sooner as integers."""
    plain = values.dtype != torch.bfloat16 or values.requires_grad
    return values if plain else values.view(torch.int16)


def _relu(values: Tensor) -> Tensor:
    _signed(values).relu_()
    return values


def _through_relu(grad: Tensor, activations: Tensor) -> Tensor:
    bits = _signed(grad)
    torch.ops.aten.threshold_backward.grad_input(bits, _signed(activations), 0, grad_input=bits)
    return grad


class MLP(nn.Module):
    """Maps `[batch, agents, inputs]` to `[batch, agents, outputs]`.

    Args:
        context: the size of a second input, `[batch, context]`, which all the agents get.
        sees_team: whether the second layer also gets the mean of the agents' first layers.
        gain: the size of the last layer's initial weights.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int,
        *,
        context: int = 0,
        sees_team: bool = False,
        gain: float = 0.01,
    ) -> None:
        super().__init__()
        self.sees_team = sees_team
        self.first = linear(inputs, width)
        self.second = linear(width, width, 1.0 if sees_team else math.sqrt(2))
        self.team = linear(width, width) if sees_team else None
        self.last = linear(width, outputs, gain)
        self.context = linear(context, width) if context else None

    def forward(self, obs: Tensor, context: Tensor | None = None) -> Tensor:
        return self.with_backward(obs, context)[0]

    def with_backward(
        self, obs: Tensor, context: Tensor | None = None
    ) -> tuple[Tensor, Callable[[Tensor], None]]:
        """The outputs, and a function that takes their gradient and fills each weight's `grad`.

        That function needs no autograd, whose bookkeeping would cost as much as these small layers.
        """
        by_team, inputs = (*obs.shape[:2], -1), obs.flatten(0, 1)
        first = _relu(_apply(self.first, inputs, self.context, context))
        pooled = over_team(first.view(by_team)) if self.team else None
        second = _relu(_apply(self.second, first, self.team, pooled))
        outputs = _apply(self.last, second)

        def backward(grad: Tensor) -> None:
            grad = grad.flatten(0, 1)
            _store_gradients(self.last, second, grad)
            by_second = _through_relu(grad @ self.last.weight, second)
            _store_gradients(self.second, first, by_second)
            if self.team and pooled is not None:
                summed = over_team(by_second.view(by_team), 1)
                _store_gradients(self.team, pooled, summed)
                by_mean = summed @ (self.team.weight / obs.shape[1])
                by_first = by_mean.repeat_interleave(obs.shape[1], 0)
                by_first.addmm_(by_second, self.second.weight)
            else:
                by_first = by_second @ self.second.weight
            _store_gradients(self.first, inputs, _through_relu(by_first, first))
            if self.context and context is not None:
                _store_gradients(self.context, context, over_team(by_first.view(by_team), 1))

        return outputs.view(by_team), backward
