"""Weighted A*, Q* and beam search, on every env's problem at once."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from swarp._core.options import check_range, coerce
from swarp.environment import Environment
from swarp.goals import goals_of
from swarp.planning.successors import Moves, Nodes, Simulator, coarse_state, held_actions, stride

Heuristic = Callable[[Nodes], Tensor]
Method = Literal["astar", "qstar", "beam"]

MAX_NODES = 100_000


@dataclass(frozen=True)
class Plan:
    """The result of a search for one env.

    Attributes:
        actions: `[steps, n_agents, act_dim]`, whose last step succeeds; None if none were found.
        generated: the number of states that the simulator generated in the search.
    """

    actions: Tensor | None
    generated: int

    @property
    def solved(self) -> bool:
        return self.actions is not None

    @property
    def cost(self) -> float:
        """The plan's length in steps, or infinity if there is no plan."""
        return math.inf if self.actions is None else len(self.actions)


def straight_line(env: Environment) -> Heuristic:
    """A heuristic: the steps to reach the furthest goal at top speed, ignoring obstacles."""
    goals, speed, slack = goals_of(env), stride(env), getattr(env.scenario, "goal_radius", 0.0)

    def heuristic(nodes: Nodes) -> Tensor:
        offset = (goals.desired(nodes.state) - goals.achieved(nodes.state))[..., :2]
        steps: Tensor = (offset.norm(dim=-1).view(len(nodes), -1).amax(1) - slack).relu() / speed
        return steps

    return heuristic


class _Node(NamedTuple):
    problem: int
    cost: int
    parent: int
    primitive: int
    key: bytes


@dataclass
class _Problem:
    # The open list: a heap of (priority, negated cost so far, node, primitives to try from it).
    open: list[tuple[float, int, int, tuple[int, ...]]] = field(default_factory=list)
    cheapest: dict[bytes, int] = field(default_factory=dict)
    solution: _Node | None = None
    generated: int = 0

    @property
    def bound(self) -> float:
        return self.solution.cost if self.solution else math.inf


class _Search:
    """A search tree. If `lazy` (Q*), the heuristic scores primitives, and each is queued alone."""

    def __init__(self, planner: Planner, heuristic: Heuristic, weight: float, lazy: bool) -> None:
        check_range("weight", coerce("weight", weight, float), least=0)
        self.key, self.heuristic, self.weight, self.lazy = planner.key, heuristic, weight, lazy
        self.simulator, self.roots = planner.simulator, Nodes.of(planner.env)
        every = range(len(self.simulator.primitives))
        self.choices = [(k,) for k in every] if lazy else [tuple(every)]
        self.problems = [_Problem() for _ in range(len(self.roots))]
        self.nodes: list[_Node] = []
        self.stored: dict[str, Tensor] = {}  # only the fields that a step changes
        keys = enumerate(self._keys(self.roots))
        self._push(self.roots, [_Node(p, 0, -1, -1, key) for p, key in keys])

    def _keys(self, nodes: Nodes) -> list[bytes]:
        keys = self.key(nodes).reshape(len(nodes), -1).contiguous().cpu().numpy()
        found: list[bytes] = keys.view(f"V{keys[0].nbytes}").ravel().tolist()
        return found

    def _scores(self, nodes: Nodes) -> list[list[float]]:
        scores = torch.as_tensor(self.heuristic(nodes))
        shape = [len(nodes), len(self.choices)] if self.lazy else [len(nodes)]
        if list(scores.shape) != shape:
            raise ValueError(f"the heuristic must return {shape}, got {list(scores.shape)}")
        if scores.isnan().any():
            raise ValueError("the heuristic returned NaN")
        rows: list[list[float]] = scores.reshape(len(nodes), -1).tolist()
        return rows

    def _push(self, nodes: Nodes, records: list[_Node]) -> None:
        first = len(self.nodes)
        for name in self.simulator.changing:
            if name not in self.stored:  # until now, every node has had its root's value
                self.stored[name] = self.roots.state[name][[node.problem for node in self.nodes]]
            if len(old := self.stored[name]) < first + len(records):
                self.stored[name] = old.new_empty(2 * (first + len(records)), *old.shape[1:])
                self.stored[name][:first] = old[:first]
            self.stored[name][first : first + len(records)] = nodes.state[name]
        self.nodes += records
        for n, (node, scores) in enumerate(zip(records, self._scores(nodes), strict=True), first):
            problem = self.problems[node.problem]
            problem.cheapest.setdefault(node.key, node.cost)
            for choice, score in zip(self.choices, scores, strict=True):
                if score < math.inf:
                    priority = node.cost + self.weight * score
                    heapq.heappush(problem.open, (priority, -node.cost, n, choice))

    def _pop(self, problem: _Problem, batch: int, max_nodes: int) -> list[tuple[int, int]]:
        """Pop the best entries that could beat the best plan, as (node, primitive) pairs."""
        pairs: list[tuple[int, int]] = []
        while batch and problem.open and problem.open[0][0] < problem.bound:
            *_, n, choice = heapq.heappop(problem.open)
            if self.nodes[n].cost == problem.cheapest[self.nodes[n].key]:
                pairs += [(n, k) for k in choice]
                batch -= 1
        del pairs[max_nodes - problem.generated :]
        problem.generated += len(pairs)
        return pairs

    def _simulate(self, pairs: list[tuple[int, int]]) -> Moves:
        parents, chosen = self.roots.problem.new_tensor(pairs).unbind(1)
        parents, rows = parents.unique(return_inverse=True)
        owners = parents.new_tensor([self.nodes[n].problem for n in parents.tolist()])
        state = {
            name: self.stored[name][parents] if name in self.stored else tensor[owners]
            for name, tensor in self.roots.state.items()
        }
        return self.simulator.apply(state, owners, rows, chosen)

    def _expand(self, pairs: list[tuple[int, int]]) -> None:
        moves, kept, records = self._simulate(pairs), [], []
        outcomes = (tensor.tolist() for tensor in (moves.cost, moves.solved, moves.failed))
        columns = zip(pairs, self._keys(moves.nodes), *outcomes, strict=True)
        for row, ((n, k), key, cost, solved, failed) in enumerate(columns):
            parent = self.nodes[n]
            problem, cost = self.problems[parent.problem], parent.cost + cost
            if failed or cost >= problem.bound:
                continue
            if solved:
                problem.solution = _Node(parent.problem, cost, n, k, key)
            elif cost < problem.cheapest.get(key, math.inf):
                problem.cheapest[key] = cost
                kept.append(row)
                records.append(_Node(parent.problem, cost, n, k, key))
        if kept:
            self._push(moves.nodes[moves.cost.new_tensor(kept)], records)

    def _actions(self, solution: _Node) -> Tensor:
        node, chosen = solution, []
        while node.parent >= 0:
            chosen.append(node.primitive)
            node = self.nodes[node.parent]
        return self.simulator.primitives[chosen[::-1]].flatten(0, 1)[: solution.cost]

    def run(self, batch: int, max_nodes: int, *, beam: bool) -> list[Plan]:
        """Expand `batch` entries of each problem per round. A `beam` search drops the rest."""
        check_range("max_nodes", coerce("max_nodes", max_nodes, int), least=1)
        active = self.problems
        while active:
            taken = [(problem, self._pop(problem, batch, max_nodes)) for problem in active]
            active = [problem for problem, pairs in taken if pairs]
            if beam:
                for problem in active:
                    problem.open.clear()
            if active:
                self._expand([pair for _, pairs in taken for pair in pairs])
        return [Plan(p.solution and self._actions(p.solution), p.generated) for p in self.problems]


class Planner:
    """Searches from each env's present state to its scenario's success, and changes no env.

    Costs and heuristics are in steps. A plan must succeed before the episode's `max_steps`.

    Args:
        primitives: `[K, steps, n_agents, act_dim]` action sequences; by default `held_actions`.
        key: maps nodes to `[N, size]` numbers. Of the nodes that share a key, the cheapest is kept.
            By default, poses are rounded to half the distance that a primitive can cover.
    """

    def __init__(
        self, env: Environment, primitives: Any = None, key: Callable[[Nodes], Tensor] | None = None
    ) -> None:
        self.env = env
        self.simulator = Simulator(env, held_actions(env) if primitives is None else primitives)
        self.primitives = self.simulator.primitives
        resolution = stride(env) * self.primitives.shape[1] / 2
        self.key = key or (lambda nodes: coarse_state(env, nodes, resolution))

    def successors(self, nodes: Nodes) -> Moves:
        """Apply every primitive to every node: row `n * K + k` is node `n`, primitive `k`."""
        pairs = torch.arange(len(nodes) * len(self.primitives), device=self.env.device)
        rows, chosen = pairs // len(self.primitives), pairs % len(self.primitives)
        return self.simulator.apply(nodes.state, nodes.problem, rows, chosen)

    def astar(
        self,
        heuristic: Heuristic | None = None,
        weight: float = 1.0,
        batch: int = 4,
        max_nodes: int = MAX_NODES,
    ) -> list[Plan]:
        """Expand the `batch` nodes of least cost + `weight` * heuristic at once, in each problem.

        The heuristic gives `[N]` steps to go, by default `straight_line`. A problem is given up
        once it has generated `max_nodes`.
        """
        return self._search("astar", heuristic, weight, batch, max_nodes)

    def qstar(
        self, heuristic: Heuristic, weight: float = 1.0, batch: int = 4, max_nodes: int = MAX_NODES
    ) -> list[Plan]:
        """Like `astar`, but the heuristic gives `[N, K]` steps to go through each primitive.

        A successor is then generated only when its own turn comes.
        """
        return self._search("qstar", heuristic, weight, batch, max_nodes)

    def beam(
        self, heuristic: Heuristic | None = None, width: int = 32, max_nodes: int = MAX_NODES
    ) -> list[Plan]:
        """Keep the `width` best nodes of each depth. It may miss a plan that exists."""
        return self._search("beam", heuristic, 1.0, width, max_nodes)

    @torch.no_grad()
    def _search(
        self, method: Method, heuristic: Heuristic | None, weight: float, size: int, max_nodes: int
    ) -> list[Plan]:
        name = "width" if method == "beam" else "batch"
        check_range(name, coerce(name, size, int), least=1)
        search = _Search(self, heuristic or straight_line(self.env), weight, lazy=method == "qstar")
        plans = search.run(size, max_nodes, beam=method == "beam")
        pairs = zip(plans, self.replay(plans), strict=True)
        if wrong := [e for e, (plan, steps) in enumerate(pairs) if plan.cost != steps]:
            raise RuntimeError(
                f"the plans of envs {wrong[:8]} do not replay: the scenario must depend on its "
                "state alone"
            )
        return plans

    @torch.no_grad()
    def replay(self, plans: list[Plan]) -> list[float]:
        """Play each plan in a copy of its env. Returns its steps to success, or infinity."""
        twin, idle = self.simulator.twin(self.env.n_envs), torch.zeros_like(self.primitives[0, :0])
        twin.restore(self.env.snapshot())
        sequences = [idle if plan.actions is None else plan.actions for plan in plans]
        lengths = torch.tensor([len(actions) for actions in sequences], device=twin.device)
        steps, playing = torch.full_like(lengths, math.inf, dtype=torch.float64), lengths > 0
        for t, actions in enumerate(torch.nn.utils.rnn.pad_sequence(sequences), 1):
            _, _, terminated, truncated, info = twin.step(actions)
            steps[playing & info["success"]] = t
            playing &= ~(info["success"] | terminated | truncated) & (lengths > t)
        return steps.tolist()
