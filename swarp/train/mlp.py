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


def _apply(layer: nn.Linear, inputs: Tensor) -> Tensor:
    """`layer(inputs)`, without the cost of a module's call."""
    return nn.functional.linear(inputs, layer.weight, layer.bias)


def _store_gradients(layer: nn.Linear, inputs: Tensor, grad: Tensor) -> None:
    torch.mm(grad.T, inputs, out=layer.weight.grad)
    torch.sum(grad, 0, out=layer.bias.grad)


def _through_relu(grad: Tensor, activations: Tensor) -> Tensor:
    torch.ops.aten.threshold_backward.grad_input(grad, activations, 0, grad_input=grad)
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
        by_team = (*obs.shape[:2], -1)
        inputs = obs.flatten(0, 1)
        first = _apply(self.first, inputs)
        if self.context and context is not None:
            first.view(by_team).add_(_apply(self.context, context)[:, None])
        second = _apply(self.second, first.relu_())
        if self.team:
            pooled = first.view(by_team).sum(1) / obs.shape[1]
            second.view(by_team).add_(_apply(self.team, pooled)[:, None])
        outputs = _apply(self.last, second.relu_())

        def backward(grad: Tensor) -> None:
            grad = grad.flatten(0, 1)
            _store_gradients(self.last, second, grad)
            by_second = _through_relu(grad @ self.last.weight, second)
            _store_gradients(self.second, first, by_second)
            by_first = by_second @ self.second.weight
            if self.team:
                shared = by_second.view(by_team).sum(1)
                _store_gradients(self.team, pooled, shared)
                by_pooled = shared @ self.team.weight
                by_first.view(by_team).add_(by_pooled[:, None], alpha=1 / obs.shape[1])
            _store_gradients(self.first, inputs, _through_relu(by_first, first))
            if self.context and context is not None:
                _store_gradients(self.context, context, by_first.view(by_team).sum(1))

        return outputs.view(by_team), backward
