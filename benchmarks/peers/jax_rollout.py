"""The fastest honest rollout of a JAX environment, shared by CAMAR and JaxMARL.

- Steps are vmapped over envs inside one compiled `lax.scan`, with actions made in advance.
- Observations, rewards and done flags are consumed, so that XLA cannot drop them: either kept in
  the scan's donated carry or summed into one number. Nothing is stacked over time.
- The batch is reset once an episode, outside the scan. The peers' own auto-reset builds a fresh
  state on every step and selects it where an env is done, which is slower.
- The step key is a constant: neither task has noise, so splitting keys would be wasted work.
- On the CPU the batch runs both whole and split over one XLA device a core.

Which way of consuming and of splitting wins depends on the shape, so every pairing is timed and
the fastest is reported, with its own compile time.
"""

import argparse
import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from .harness import EPISODE_STEPS, env_steps_per_s, median_seconds

# Agent pairs in one CPU scan. Both peers are quadratic in the team, so this keeps a call near 1 s.
CPU_PAIRS_PER_SCAN = 10_000_000
MIN_SCAN_STEPS = 4


@dataclass(frozen=True)
class Task:
    """One unbatched environment."""

    reset: Callable[[jax.Array], tuple[Any, Any]]
    """key -> (obs, state)"""
    step: Callable[[jax.Array, Any, Any], tuple[Any, ...]]
    """(key, state, actions) -> (obs, state, reward, done, info)"""
    sample_actions: Callable[[jax.Array], Any]
    """key -> the whole team's actions"""


def select_device(args: argparse.Namespace) -> None:
    """Call before importing a peer, which starts JAX. A missing GPU is an error."""
    jax.config.update("jax_platforms", "cpu" if args.device == "cpu" else "cuda,cpu")
    if args.device == "cpu":
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        shards = max(n for n in range(1, (cores or 1) + 1) if args.envs % n == 0)
        jax.config.update("jax_num_cpu_devices", shards)


def measure(task: Task, args: argparse.Namespace) -> dict[str, Any]:
    """The report fields of the fastest way to run `task`."""
    devices = jax.devices(args.device)
    steps, shard_counts = EPISODE_STEPS, {1}
    if args.device == "cpu":
        affordable = math.ceil(CPU_PAIRS_PER_SCAN / (args.envs * args.agents**2))
        steps = min(steps, max(MIN_SCAN_STEPS, affordable))
        shard_counts.add(len(devices))
    rows = (row for n in shard_counts for row in _measure_on(devices[:n], task, args, steps))
    return max(rows, key=lambda row: row["env_steps_per_s"])


def _keep(_: Any, outputs: Any) -> Any:
    return outputs


def _sum(total: jax.Array, outputs: Any) -> jax.Array:
    return total + sum(x.sum() for x in jax.tree.leaves(outputs))


def _rollout(task: Task, consume: Callable[[Any, Any], Any], carry: Any, plan: Any) -> Any:
    def step(carry: Any, actions: Any) -> tuple[Any, None]:
        state, outputs = _step(task, carry[0], actions)
        return (state, consume(carry[1], outputs)), None

    return jax.lax.scan(step, carry, plan)[0]


def _step(task: Task, state: Any, actions: Any) -> tuple[Any, Any]:
    batched = jax.vmap(task.step, in_axes=(None, 0, 0))
    obs, state, reward, done, _ = batched(jax.random.key(0), state, actions)
    return state, (obs, reward, done)


def _seconds(call: Callable[[Any], Any], value: Any) -> float:
    """Seconds for `value = call(value)`."""

    def run() -> None:
        nonlocal value
        value = call(value)

    return median_seconds(run, lambda: jax.block_until_ready(value))


def _measure_on(
    devices: list[Any], task: Task, args: argparse.Namespace, steps: int
) -> Iterator[dict[str, Any]]:
    n_envs = args.envs
    mesh = Mesh(devices, ("env",))
    by_env = NamedSharding(mesh, PartitionSpec("env"))
    by_step_and_env = NamedSharding(mesh, PartitionSpec(None, "env"))

    def build(function: Callable[..., Any], *inputs: Any, **options: Any) -> tuple[Any, float]:
        start = time.perf_counter()
        specs = (by_env.spec, by_step_and_env.spec)[: len(inputs)]
        split = jax.shard_map(
            function, mesh=mesh, in_specs=specs, out_specs=by_env.spec, check_vma=False
        )
        # Left to itself XLA replicates empty arrays, and the carry would not fit the next call.
        compiled = jax.jit(split, out_shardings=by_env, **options).lower(*inputs).compile()
        return compiled, time.perf_counter() - start

    keys = jax.device_put(jax.random.split(jax.random.key(1), n_envs), by_env)
    sample_plan = jax.jit(jax.vmap(jax.vmap(task.sample_actions)), out_shardings=by_step_and_env)
    plan = sample_plan(jax.random.split(jax.random.key(2), (steps, n_envs)))

    reset, reset_compile_s = build(jax.vmap(task.reset), keys)
    reset_s = _seconds(lambda _: reset(keys), None)

    first_actions = jax.tree.map(lambda x: x[0], plan)
    _, outputs = jax.eval_shape(partial(_step, task), reset(keys)[1], first_actions)
    kept = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), outputs)
    for name, consume, start in (("kept", _keep, kept), ("summed", _sum, jnp.zeros(len(devices)))):
        carry = (reset(keys)[1], jax.device_put(start, by_env))
        scan, compile_s = build(partial(_rollout, task, consume), carry, plan, donate_argnums=0)
        step_s = _seconds(lambda carry, scan=scan: scan(carry, plan), carry) / steps
        yield {
            "env_steps_per_s": env_steps_per_s(n_envs, step_s, reset_s, args.episode_steps),
            "compile_s": reset_compile_s + compile_s,
            "shards": len(devices),
            "outputs": name,
        }
