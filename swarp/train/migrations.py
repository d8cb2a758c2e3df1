"""Brings the files of earlier releases to the present formats."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

FORMAT_1_RECIPE = {
    "network": "mlp",
    "critic": "team",
    "share": "group",
    "precision": "float32",
    "optimizer": "adam",
    "target_kl": None,
}
"""How a run whose config has format 1 was trained, where the config does not say."""

_CRITIC_LAYERS = {"own": "second", "others": "context"}


def config_from_format_1(stored: dict[str, Any]) -> None:
    if isinstance(recipe := stored.get("recipe", {}), dict):
        stored["recipe"] = FORMAT_1_RECIPE | recipe


def from_format_1(stored: dict[str, Any]) -> None:
    """Format 1 has one actor, or one learner, in place of one for each group."""
    if "trainer" in stored:
        stored["trainer"]["learners"] = [stored["trainer"].pop("learner")]
    else:
        stored |= {"actors": {"agents": stored.pop("actor")}, "roster": None}


def from_format_2(stored: dict[str, Any]) -> None:
    """Format 2 has only Gaussian MLPs, torch's Adam, and TorchRL's normaliser of returns."""
    if "trainer" in stored:
        config_from_format_1(stored["config"])
        trainer = stored["trainer"]
        trainer["learners"] = [_learner(each) for each in trainer["learners"]]
        trainer |= {"carried": {"solved": trainer.pop("solved")}, "state_normalizer": None}
        return
    stored["designs"] = {}
    for group, weights in stored["actors"].items():
        width, obs_dim = weights["first.weight"].shape
        stored["designs"][group] = {"groups": [group], "obs_dim": obs_dim, "width": width}
        stored["actors"][group] = _actor(weights)


def _actor(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for name, tensor in weights.items():
        if name in ("log_scale", "low", "high"):
            renamed[f"distribution.{name}"] = torch.atleast_2d(tensor).T[:, None]
        else:
            renamed[name if name.startswith("normalizer.") else f"network.{name}"] = tensor
    return renamed


def _learner(stored: dict[str, Any]) -> dict[str, Any]:
    critic = {}
    for name, tensor in stored["critic"].items():
        layer, kind = name.split(".")
        critic[f"{_CRITIC_LAYERS.get(layer, layer)}.{kind}"] = tensor
    # Before its first step, torch's Adam has no state.
    adam = [stored["adam"][k] for k in sorted(stored["adam"])]
    optimizer = dict.fromkeys(("count", "mean", "square"), torch.zeros(()))
    if adam:
        optimizer["count"] = adam[0]["step"]
        for ours, theirs in (("mean", "exp_avg"), ("square", "exp_avg_sq")):
            optimizer[ours] = torch.cat([each[theirs].flatten() for each in adam])
    norm = stored["value_norm"]
    powers = norm["debiasing_term"][None], norm["running_mean"], norm["running_mean_sq"]
    return {
        "actor": _actor(stored["actor"]),
        "critic": critic,
        "optimizer": optimizer,
        "returns": {"powers": torch.cat(powers)},
        "throttle": torch.ones(()),
    }
