"""Whole TorchRL programs: PPO as its multi-agent tutorial sets it up, and a script with workers."""

import subprocess
import sys

import pytest
import torch
from paid import group
from tensordict.nn import NormalParamExtractor, TensorDictModule, set_composite_lp_aggregate
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, ReplayBuffer, SamplerWithoutReplacement
from torchrl.envs import RewardSum, TransformedEnv, check_env_specs
from torchrl.modules import MultiAgentMLP, ProbabilisticActor, TanhNormal
from torchrl.objectives import ClipPPOLoss, ValueEstimators

from swarp.interop.torchrl import SwarpEnv

pytestmark = [group, pytest.mark.slow]

OBS, LOC, SCALE, VALUE, RETURN, DONE, TERMINATED = (
    ("agents", key)
    for key in ("observation", "loc", "scale", "state_value", "return", "done", "terminated")
)


def network(env, outputs, centralised):
    return MultiAgentMLP(
        n_agent_inputs=env.observation_spec[OBS].shape[-1],
        n_agent_outputs=outputs,
        n_agents=env.n_agents,
        centralised=centralised,
        share_params=True,
        depth=2,
        num_cells=32,
    )


@set_composite_lp_aggregate(False)
def test_multi_agent_ppo_learns():
    """Nothing after the first line of the env knows that it is swarp's."""
    torch.manual_seed(0)
    env = SwarpEnv("navigation", n_envs=128, max_steps=40, device="cpu", seed=0)
    env = TransformedEnv(env, RewardSum(in_keys=[env.reward_key], out_keys=[RETURN]))
    check_env_specs(env)

    actions = env.full_action_spec_unbatched[env.action_key]
    actor = torch.nn.Sequential(network(env, 2 * actions.shape[-1], False), NormalParamExtractor())
    policy = ProbabilisticActor(
        TensorDictModule(actor, [OBS], [LOC, SCALE]),
        spec=env.action_spec_unbatched,
        in_keys=[LOC, SCALE],
        out_keys=[env.action_key],
        distribution_class=TanhNormal,
        distribution_kwargs={"low": actions.space.low, "high": actions.space.high},
        return_log_prob=True,
    )
    critic = TensorDictModule(network(env, 1, True), [OBS], [VALUE])
    loss = ClipPPOLoss(policy, critic, entropy_bonus=False, normalize_advantage=False)
    loss.set_keys(
        reward=env.reward_key, action=env.action_key, value=VALUE, done=DONE, terminated=TERMINATED
    )
    loss.make_value_estimator(ValueEstimators.GAE, gamma=0.9, lmbda=0.8)
    optimiser, frames = torch.optim.Adam(loss.parameters(), 3e-3), 128 * 40
    buffer = ReplayBuffer(
        storage=LazyTensorStorage(frames), sampler=SamplerWithoutReplacement(), batch_size=512
    )

    distances = []
    for batch in Collector(env, policy, frames_per_batch=frames, total_frames=5 * frames):
        after = batch["next"]
        for key in (DONE, TERMINATED):
            after[key] = after[key[1]].unsqueeze(-1).expand_as(after[env.reward_key])
        distances.append(after["agents", "info", "distance"][after[DONE]].mean())
        with torch.no_grad():
            loss.value_estimator(batch, params=loss.critic_network_params)
        buffer.extend(batch.reshape(-1))
        for _ in range(20):
            terms = loss(buffer.sample())
            optimiser.zero_grad()
            (terms["loss_objective"] + terms["loss_critic"]).backward()
            optimiser.step()
    assert distances[-1] < 0.5 * distances[0], distances


SCRIPT = """
import torch
from torchrl.collectors import MultiSyncCollector
from torchrl.envs import ParallelEnv, SerialEnv

import swarp
from swarp.interop.torchrl import SwarpEnv


def wage():
    return 7.0


class Own(swarp.Scenario):
    n_agents: int = 1

    def reward(self, e, i):
        return wage()


def make():
    return SwarpEnv(Own, n_envs=2, device="cpu", optimise=False)


def check(batch):
    assert (batch["next", "agents", "reward"] == 7).all()
    starts = batch["agents", "observation"][..., 0, 0, :].reshape(4, -1)
    assert len(starts.unique(dim=0)) == 4


if __name__ == "__main__":
    for batched in (SerialEnv, ParallelEnv):
        env = batched(2, make)
        check(env.rollout(3))
        env.close()
    collector = MultiSyncCollector([make(), make], frames_per_batch=12, cat_results=0)
    check(next(iter(collector)))
    collector.shutdown()
"""


def test_workers_play_different_episodes_of_a_scripts_own_scenario(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    done = subprocess.run(
        [sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
