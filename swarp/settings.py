"""The options of an `Environment` that are not its scenario's."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import torch

from swarp._core.options import Options, bounded, check_range, coerce
from swarp._engine import queue
from swarp._engine.cuda.block_layout import MAX_TEAM
from swarp._engine.schedule import Kind
from swarp._world.action_space import ActionMode

MAX_INDEX = 2**31 - 1
MAX_SEED = 2**63 - 1


def check_seed(seed: Any) -> int:
    checked: int = coerce("seed", seed, int)
    check_range("seed", checked, least=0, most=MAX_SEED)
    return checked


def cuda_schedule(n_agents: int) -> Kind:
    """The default schedule on a GPU: "block", which is one launch, if a team fits a CUDA block."""
    return "block" if n_agents <= MAX_TEAM else "phased"


class Settings(Options):
    """How a scenario is run.

    Attributes:
        n_envs: envs in the batch.
        device: CUDA if there is a GPU that Warp can use, else the CPU.
        seed: together with an env's index and episode, it determines all randomness in that env.
            By default the first reset draws a fresh one, which `env.seed` then tells.
        max_steps: steps after which an episode is truncated; by default the scenario's horizon.
        auto_reset: reset an env within the step in which it ends.
        end_on_success: if False, an episode plays on after a success, until it fails or times out.
        dtype: torch.float32 or torch.float64.
        use_graph: replay the phased schedule's launches as one graph; "auto" does so on CUDA. The
            other schedules are already one launch.
        copy: if False, results are views that last until the next call.
        env_offset: the global index of this batch's first env.
        backend: "torch" runs the scenario's oracle instead of its kernels. "python" runs its hooks
            as plain Python over the compiled physics: slowly, but `print` and debuggers work.
        schedule: "fused" is one launch a call, for the CPU. "block" is one launch a call, and the
            default on CUDA for up to 1024 agents. "phased" is a launch a phase, for larger teams.
        optimise: if False, kernels compile sooner and run several times slower, as suits a test.
        action_mode: "multi_discrete" takes an integer for each slot of an action, which picks one
            of `action_bins` values spread evenly over its bounds. "discrete" takes one integer an
            agent, whose digits in base `action_bins` are those integers, the first slot's first.
        frame_skip: frames that a step repeats its action for, unless the episode ends first.
            Rewards are summed, info is the last frame's, and `max_steps` counts frames.
        info_keys: the scenario's info to compute; by default all.
        frame_stack: how many observations, oldest first, are joined along the last axis.
        stack_info: info keys whose last `frame_stack` values are stacked along a new last axis.
        starts: a catalogue of start states, as state fields with a common leading axis. Each reset
            draws as usual, then takes these fields from one row, which is `state.start_index`.
    """

    n_envs: int = bounded(1, least=1, most=MAX_INDEX)
    device: torch.device | str | None = None
    seed: int | None = bounded(None, least=0, most=MAX_SEED)
    max_steps: int | None = bounded(None, least=1, most=MAX_INDEX)
    auto_reset: bool = False
    end_on_success: bool = True
    dtype: torch.dtype = torch.float32
    use_graph: Literal["auto", True, False] = "auto"
    copy: bool = True
    env_offset: int = bounded(0, least=0, most=MAX_SEED - MAX_INDEX)
    backend: Literal["warp", "torch", "python"] = "warp"
    schedule: Literal["auto", "fused", "block", "phased"] = "auto"
    optimise: bool = True
    action_mode: ActionMode = "continuous"
    action_bins: int = bounded(3, least=2, most=1024)
    frame_skip: int = bounded(1, least=1, most=256)
    info_keys: Sequence[str] | None = None
    frame_stack: int = bounded(1, least=1, most=256)
    stack_info: Sequence[str] = ()
    starts: Any = None

    def check(self) -> None:
        if self.dtype not in (torch.float32, torch.float64):
            raise ValueError(f"dtype must be torch.float32 or torch.float64, got {self.dtype}")
        if self.schedule == "fused" and not self._cpu_without_graph:
            raise ValueError("schedule='fused' runs on the CPU and without a graph")

    @cached_property
    def torch_device(self) -> torch.device:
        """The device, with its index."""
        try:
            device = torch.device(self.device or ("cuda" if torch.cuda.is_available() else "cpu"))
        except RuntimeError:
            device = None
        if device is None or device.type not in ("cpu", "cuda"):
            raise ValueError(f"device must be 'cpu' or 'cuda[:N]', got {self.device!r}")
        if device.type == "cpu":
            return torch.device("cpu")
        count = torch.cuda.device_count()
        if (device.index or 0) >= count:
            raise RuntimeError(f"device={self.device!r}, but torch finds {count} CUDA devices")
        if device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
        if self.backend != "warp" or not (cause := queue.obstacle(device)):
            return device
        if self.device:
            raise RuntimeError(f"device={self.device!r} cannot be used: {cause}")
        warnings.warn(f"swarp runs on the CPU, since {cause}", stacklevel=1)
        return torch.device("cpu")

    @property
    def _cpu_without_graph(self) -> bool:
        return self.torch_device.type == "cpu" and self.use_graph is not True

    @property
    def kind(self) -> Kind:
        """The schedule that these settings select, if the team fits a CUDA block."""
        return self.kind_for(1)

    def kind_for(self, n_agents: int) -> Kind:
        if self.schedule != "auto":
            return self.schedule
        if self.torch_device.type == "cpu":
            return "fused" if self._cpu_without_graph else "phased"
        return cuda_schedule(n_agents)

    @property
    def graph(self) -> bool:
        """Whether the phased schedule is replayed as a graph."""
        return self.torch_device.type == "cuda" if self.use_graph == "auto" else self.use_graph

    def check_size(self, longest_field: int, env_bytes: int, what: str = "") -> None:
        """Refuse a batch that overflows 32-bit indices or memory, before it is allocated."""
        if self.n_envs * longest_field > MAX_INDEX:
            most = MAX_INDEX // longest_field
            raise ValueError(
                f"n_envs={self.n_envs} is past 32-bit indices: this scenario takes {most}"
            )
        if self.torch_device.type == "cuda":
            total = torch.cuda.get_device_properties(self.torch_device).total_memory
        elif hasattr(os, "sysconf"):
            total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        else:
            return
        if self.n_envs * env_bytes > total:
            raise MemoryError(
                f"{what}n_envs={self.n_envs} needs {self.n_envs * env_bytes / 2**30:.0f} GiB, and "
                f"{self.torch_device} has {total / 2**30:.0f} GiB"
            )
