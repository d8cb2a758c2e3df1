"""The networks that a recipe can name, and the way to add your own."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor, nn

from swarp._core.options import suggest
from swarp.train.mlp import MLP, linear
from swarp.train.normalizers import DTYPE

Factory = Callable[[int, int, int], nn.Module]


def memory_size(network: nn.Module) -> int:
    """How many numbers each agent carries from step to step."""
    return int(getattr(network, "memory_size", 0))


def sees_team(network: nn.Module) -> bool:
    """Whether an agent's outputs depend on its team-mates' inputs."""
    return bool(getattr(network, "sees_team", False))


class GRU(nn.Module):
    """An MLP whose second layer also gets the state of a gated recurrent unit."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.memory_size = width
        self.first = linear(inputs, width)
        self.cell = nn.GRUCell(width, width, dtype=DTYPE)
        self.second = linear(2 * width, width, math.sqrt(2))
        self.last = linear(width, outputs, 0.01)
        # The update gate starts mostly shut, so that an early cue lasts long enough to be learned.
        nn.init.constant_(self.cell.bias_hh[width : 2 * width], 2.0)

    def forward(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        own = self.first(obs).relu()
        memory = self.cell(own.flatten(0, 1), memory.flatten(0, 1)).view_as(own)
        return self.last(self.second(torch.cat([own, memory], -1)).relu()), memory


class Attention(nn.Module):
    """An MLP whose second layer also gets what each agent gathers from its team, of any size."""

    sees_team = True

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.heads = math.gcd(width, 2)
        self.first = linear(inputs, width)
        self.query, self.key, self.value = (linear(width, width) for _ in range(3))
        self.second = linear(2 * width, width, math.sqrt(2))
        self.last = linear(width, outputs, 0.01)

    def forward(self, obs: Tensor, visible: Tensor | None = None) -> Tensor:
        """`visible[b, i, j]` says whether agent `i` attends to `j`. By default all do."""
        own = self.first(obs).relu()
        query, key, value = (
            layer(own).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        mask = None if visible is None else visible[:, None]
        gathered = nn.functional.scaled_dot_product_attention(query, key, value, mask)
        both = torch.cat([own, *gathered.unbind(1)], -1)
        outputs: Tensor = self.last(self.second(both).relu())
        return outputs


def nearest(positions: Tensor, count: int) -> Tensor:
    """`[batch, i, j]`: whether `j` is as near to `i` as its `count` nearest others are."""
    distances = (positions[:, :, None] - positions[:, None]).square().sum(-1)
    padded = nn.functional.pad(distances, (0, count), value=math.inf)  # for a smaller team
    return distances <= padded.topk(count + 1, largest=False).values[..., -1:]


class Separate(nn.Module):
    """A network for each agent, called as one of them would be for the whole team."""

    def __init__(self, networks: Iterable[nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.memory_size = memory_size(self.networks[0])
        self.sees_team = sees_team(self.networks[0])

    def forward(self, obs: Tensor, *more: Tensor) -> Tensor | tuple[Tensor, ...]:
        """`more` is the agents' memory if they have one, and otherwise what they all get."""
        results = []
        for i, network in enumerate(self.networks):
            rows, own = (slice(None), i) if self.sees_team else (slice(i, i + 1), 0)
            if self.memory_size:
                results.append([each[:, own] for each in network(obs[:, rows], more[0][:, rows])])
            else:
                results.append([network(obs[:, rows], *more)[:, own]])
        joined = tuple(torch.stack(each, 1) for each in zip(*results, strict=True))
        return joined if self.memory_size else joined[0]


BUILT_IN: dict[str, Factory] = {"mlp": MLP, "gru": GRU, "attention": Attention}
NETWORKS = dict(BUILT_IN)


def register_network(name: str, network: Factory) -> None:
    """Make an `nn.Module` class available as the recipe's `network`.

    It is made as `network(inputs, outputs, width)`, and maps standardised observations
    `[batch, agents, inputs]` to `[batch, agents, outputs]`. If it has an attribute `memory_size`,
    it also takes a memory `[batch, agents, memory_size]`, which is zero when an episode starts, and
    returns the outputs and the next memory. If it mixes agents, give it `sees_team = True`.
    """
    if name in BUILT_IN:
        raise ValueError(f"{name!r} is a built-in network: choose another name")
    if isinstance(network, nn.Module) or not callable(network):
        raise TypeError(f"expected a class to call with (inputs, outputs, width), got {network!r}")
    NETWORKS[name] = network


def network_named(name: str) -> Factory:
    if name not in NETWORKS:
        raise ValueError(
            f"unknown network {name!r}: register yours with swarp.train.register_network. "
            + suggest(name, NETWORKS)
        )
    return NETWORKS[name]


def replicated(make: Callable[[], nn.Module], copies: int) -> nn.Module:
    """One network for a team, or with several `copies` one for each of its agents."""
    network = Separate(make() for _ in range(copies)) if copies > 1 else make()
    return network.to(DTYPE).eval()  # dropout would make a rollout's probabilities unrepeatable


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the generator from which modules draw their first weights, and then put it back."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
