"""Writes a run's policy as an ONNX model, which needs neither swarp nor torch to run."""

from __future__ import annotations

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from swarp._core.extras import needs
from swarp._core.options import PathLike
from swarp.train.policy import TrainedPolicy
from swarp.train.storage import load_policy, write_atomic


class _Stateless(nn.Module):
    """A policy whose memory, if it has one, is an input and an output."""

    def __init__(self, policy: TrainedPolicy) -> None:
        super().__init__()
        self.policy = policy

    def forward(self, obs: Tensor, memory: Tensor | None = None) -> tuple[Tensor, ...]:
        return tuple(each for each in self.policy.step(obs, memory) if each is not None)


def export(run_dir: PathLike, path: PathLike) -> None:
    """Write a run's best policy to an .onnx file. This needs the `export` extra.

    The model maps `obs`, `[batch, agents, obs_dim]`, to greedy `actions`. A recurrent one also
    takes `memory`, which is zero when an episode starts, and gives `next_memory`.
    """
    file = Path(path)
    if file.suffix.lower() != ".onnx" or not file.parent.is_dir():
        raise ValueError(f"a policy is exported to a .onnx in a folder that exists: got {file}")
    policy = load_policy(run_dir)
    with needs("export"):
        import onnxscript  # noqa: F401  (torch's exporter is written in it)
    widths = {"obs": policy.obs_dim} | (
        {"memory": policy.memory_size} if policy.memory_size else {}
    )
    examples = [
        torch.zeros(2, policy.n_agents or 3, w, dtype=torch.float32) for w in widths.values()
    ]
    free = {0: "batch"} if policy.n_agents else {0: "batch", 1: "agents"}
    # The exporter's notices are about torch's own code, and of no use to our user.
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Stateless(policy).eval(),
                tuple(examples),
                input_names=list(widths),
                output_names=["actions", "next_memory"][: len(widths)],
                dynamic_shapes=[free] * len(widths),
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, which name the folders of this machine
    write_atomic(file, lambda opened: opened.write(program.model_proto.SerializeToString()))
