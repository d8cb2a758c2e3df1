"""Running statistics that standardise the networks' inputs and the critic's targets."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

DTYPE = torch.float32
"""That of the weights and of all statistics, whatever torch's default is."""

MAX_DEVIATIONS = 8.0
MIN_VARIANCE = 1e-4

RETURN_DECAY = 0.95
"""The decay per iteration of the moving averages that normalise the returns."""

MIN_RETURN_VARIANCE = 1e-5


class Normalizer(nn.Module):
    """Standardises each feature by its running mean and standard deviation."""

    mean: Tensor
    variance: Tensor
    batches: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size, dtype=DTYPE))
        self.register_buffer("variance", torch.ones(size, dtype=DTYPE))
        self.register_buffer("batches", torch.zeros((), dtype=DTYPE))

    def deviation(self) -> Tensor:
        return self.variance.clamp_min(MIN_VARIANCE).sqrt()

    def frozen(self, batch: Sequence[int] = ()) -> Callable[[Tensor], Tensor]:
        """`forward` with the present statistics. It is quicker if told its inputs' leading axes."""
        scale = self.deviation().reciprocal()
        shift = -self.mean * scale
        if batch:
            shift, scale = shift.repeat(*batch, 1), scale.repeat(*batch, 1)
        return lambda obs: torch.addcmul(shift, obs, scale).clamp_(-MAX_DEVIATIONS, MAX_DEVIATIONS)

    def forward(self, obs: Tensor) -> Tensor:
        return self.frozen()(obs)

    def moments(self, obs: Tensor, alive: Tensor | None = None) -> Tensor:
        """A batch's first two moments about the running mean. They can be averaged over ranks."""
        offset = (obs - self.mean).flatten(0, -2)
        if alive is None:
            return torch.stack([offset.mean(0), offset.square_().mean(0)])
        offset *= alive.reshape(-1, 1)
        moments = torch.stack([offset.sum(0), offset.square_().sum(0)]) / alive.sum()
        return moments.where(alive.any(), torch.stack([torch.zeros_like(self.mean), self.variance]))

    def update(self, moments: Tensor) -> None:
        """Merge in the `moments` of one more batch. All batches must have the same size."""
        weight = self.batches.add_(1).reciprocal()
        shift = moments[0] * weight
        self.variance.lerp_(moments[1], weight).sub_(shift.square())
        self.mean.add_(shift)


class ReturnNormalizer(nn.Module):
    """Moving averages of the returns' powers 0, 1 and 2. The first corrects the others' bias."""

    powers: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("powers", torch.zeros(3, dtype=DTYPE))

    def mean_and_deviation(self) -> tuple[Tensor, Tensor]:
        mean, square = self.powers[1:] / self.powers[0].clamp_min(1e-5)
        return mean, (square - mean.square()).clamp_min(MIN_RETURN_VARIANCE).sqrt()

    def update(self, returns: Tensor, weights: Tensor) -> None:
        """Merge in a batch, whose `weights` sum to 1, or to 0 if none of it counts."""
        weighted = weights * returns
        powers = torch.stack([weights.sum(), weighted.sum(), (weighted * returns).sum()])
        self.powers.lerp_(powers, 1 - RETURN_DECAY)
