"""The distributions of continuous and of discrete actions, with their gradients in closed form.

A network's outputs, the noise and the samples are all `[slots, batch, agents]`. With the short axis
first, every operation on them vectorises.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from swarp.train.normalizers import DTYPE

MAX_MEAN = 2.5
"""The bound on the mean before the tanh. Further out, noise would no longer change the action."""

SCALES = (0.02, 1.5)
MAX_CHOICES = 4096

Backward = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Gives a loss's gradient with respect to the outputs, and stores that of any parameter.

Its arguments are the loss's gradient with respect to the log-probabilities, the weight of the
entropy bonus, and each sample's weight in the mean entropy.
"""


def by_slot(*tables: Tensor) -> list[Tensor]:
    """Turn `[agents, slots]` tables into `[slots, 1, agents]`.

    If all agents have the same entries then one is kept, and the policy fits a team of any size.
    """
    alike = all(bool((table == table[0]).all()) for table in tables)
    return [table[: 1 if alike else None].T[:, None].cpu().contiguous() for table in tables]


class Gaussian(nn.Module):
    """A Gaussian before a tanh that spans the action's bounds. Samples are from before the tanh.

    Args:
        copies: how many agents have scales of their own, or 1 if they share them.
    """

    low: Tensor
    high: Tensor

    def __init__(self, low: Tensor, high: Tensor, scale: float = 1.0, copies: int = 1) -> None:
        super().__init__()
        self.n_slots = self.n_outputs = len(low)
        self.rows = low.shape[-1]
        shape = (self.n_slots, 1, copies)
        self.log_scale = nn.Parameter(torch.full(shape, math.log(scale), dtype=DTYPE))
        self.register_buffer("low", low.to(DTYPE, copy=True))
        self.register_buffer("high", high.to(DTYPE, copy=True))

    def draw(self, noise: Tensor, generator: torch.Generator) -> None:
        noise.normal_(generator=generator)

    def sample(self, outputs: Tensor, noise: Tensor) -> Tensor:
        return torch.add(noise * self.log_scale.exp(), self._unit_mean(outputs), alpha=MAX_MEAN)

    def mode(self, outputs: Tensor) -> Tensor:
        return MAX_MEAN * self._unit_mean(outputs)

    def _unit_mean(self, outputs: Tensor) -> Tensor:
        return torch.tanh(outputs / MAX_MEAN)

    def action(self, samples: Tensor) -> Tensor:
        """The `[batch, agents, slots]` actions that the samples stand for."""
        return torch.lerp(self.low, self.high, torch.sigmoid(samples + samples)).permute(1, 2, 0)

    def log_prob(self, outputs: Tensor, samples: Tensor) -> tuple[Tensor, Backward]:
        """The log-density, but for a constant and the tanh's term, which cancel in a ratio."""
        unit_mean, scale = self._unit_mean(outputs), self.log_scale.exp()
        deviations = torch.sub(samples, unit_mean, alpha=MAX_MEAN).div_(scale)
        squares = deviations * deviations

        def backward(grad: Tensor, bonus: Tensor, weights: Tensor) -> Tensor:
            by_scale = (squares * grad).sub_(grad).sum_to_size(scale.shape)
            torch.sub(by_scale, bonus, alpha=1 / scale.shape[-1], out=self.log_scale.grad)
            by_mean = (deviations * grad).div_(scale)
            by_output: Tensor = torch.ops.aten.tanh_backward(by_mean, unit_mean)
            return by_output

        return torch.add(self.log_scale, squares, alpha=0.5).sum(0).neg_(), backward

    def constrain(self) -> None:
        """Bring the parameters back into their range, after an update."""
        self.log_scale.clamp_(math.log(SCALES[0]), math.log(SCALES[1]))

    def metrics(self) -> dict[str, Tensor]:
        return {"scale": self.log_scale.exp().mean()}


class Categorical(nn.Module):
    """An independent choice in each slot, among its `counts` values. Samples are floats.

    Args:
        flat: whether an agent's action is one integer, and so has no axis of slots.
    """

    counts: Tensor
    _penalty: Tensor

    def __init__(self, counts: Tensor, flat: bool) -> None:
        super().__init__()
        if (most := int(counts.max())) > MAX_CHOICES:
            raise ValueError(
                f"an agent has {most:,} discrete actions, and the trainer takes {MAX_CHOICES:,}: "
                "use action_mode='multi_discrete'"
            )
        self.n_slots, self.n_outputs, self.flat = len(counts), len(counts) * most, flat
        self.rows = counts.shape[-1]
        self.register_buffer("counts", counts.clone())
        absent = torch.arange(most)[:, None, None] >= counts[:, None]
        self.register_buffer("_penalty", absent.to(DTYPE) * -1e9, persistent=False)

    def _logits(self, outputs: Tensor) -> Tensor:
        """`[slots, choices, batch, agents]`. A choice that an agent lacks has no probability."""
        return outputs.unflatten(0, (self.n_slots, -1)) + self._penalty  # type: ignore[no-any-return]

    def draw(self, noise: Tensor, generator: torch.Generator) -> None:
        noise.uniform_(generator=generator)

    def sample(self, outputs: Tensor, noise: Tensor) -> Tensor:
        passed = self._logits(outputs).softmax(1).cumsum(1) <= noise[:, None]
        return passed.sum(1).minimum(self.counts - 1).to(outputs.dtype)

    def mode(self, outputs: Tensor) -> Tensor:
        return self._logits(outputs).argmax(1)

    def action(self, samples: Tensor) -> Tensor:
        """The integer actions, `[batch, agents]` if flat and else `[batch, agents, slots]`."""
        return samples[0].long() if self.flat else samples.long().permute(1, 2, 0)

    def log_prob(self, outputs: Tensor, samples: Tensor) -> tuple[Tensor, Backward]:
        log_probs, chosen = self._logits(outputs).log_softmax(1), samples.long()[:, None]

        def backward(grad: Tensor, bonus: Tensor, weights: Tensor) -> Tensor:
            probs = log_probs.exp()
            surprise = log_probs - (probs * log_probs).sum(1, keepdim=True)
            by_logit = surprise.mul_(bonus * weights).sub_(grad).mul_(probs)
            return by_logit.scatter_add_(1, chosen, grad.expand_as(chosen)).flatten(0, 1)

        return log_probs.gather(1, chosen).sum((0, 1)), backward

    def constrain(self) -> None:
        """It has no parameters to keep in range."""

    def metrics(self) -> dict[str, Tensor]:
        return {}


Distribution = Gaussian | Categorical
