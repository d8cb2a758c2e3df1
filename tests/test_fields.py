"""Declaring fields, and how long their values last."""

import pytest
import torch
from twins import assert_same, started

import swarp
from swarp import AgentInfo, EnvInfo, PerAgent, PerEnv, Scenario, real, sized, vec2, vec3, vec4
from swarp.device import uniform


def declaring(name, annotation, *default):
    defaults = dict(zip([name], default, strict=False))
    return type("Task", (Scenario,), {"__annotations__": {name: annotation}, **defaults})


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        (("pos", PerAgent[vec2]), "the engine uses that name"),
        (("reward", AgentInfo[real]), "the engine uses that name"),
        (("label", PerEnv[str]), "'label' must hold real"),
        (("charge", PerAgent), "'charge' needs the type of its elements"),
        (("charge", PerAgent[real], 1.0), "'charge' starts at zero"),
        (("charge", PerAgent[vec2], (1, 2)), "'charge' starts at zero"),
        (("target", PerEnv[vec2], sized("n_targets")), "'target' .*'n_targets'"),
        (("target", PerEnv[vec2], sized(-1)), "'target' .*-1"),
        (("target", PerEnv[vec2], sized(2.5)), "'target' .*2.5"),
    ],
)
def test_a_bad_declaration_is_explained(declaration, message):
    with pytest.raises(TypeError, match=message):
        swarp.make(declaring(*declaration))


class Diary(Scenario):
    """Each hook appends a digit to a number, which thus records their order."""

    n_agents: int = 3
    n_entries: int = 2
    n_spare: int = 0

    order: PerEnv[int]
    turn: PerAgent[int]
    lucky: PerAgent[bool]
    slots: PerEnv[vec3] = sized("n_entries")
    spare: PerEnv[real] = sized("n_spare")
    table: PerAgent[vec4] = sized(5, "n_entries")
    draws: PerAgent[real] = sized(3)
    seen: EnvInfo[int]
    first_step: AgentInfo[real]
    tally: EnvInfo[int]
    unused: EnvInfo[vec2]
    _hidden: AgentInfo[int]

    def reset_env(self, e: int):
        self.order[e] = 10 * self.order[e] + 9

    def reset(self, e: int, i: int):
        super().reset(e, i)
        self.order[e] = 10 * self.order[e] + i + 1

    def update(self, e: int, i: int):
        self.turn[e, i] += i + 1
        self._hidden[e, i] += 5
        if self.steps[e] == 1:
            self.first_step[e, i] = 1.0
            self.lucky[e, i] = True
        for k in range(3):
            self.draws[e, i, k] = uniform(self, e, i, k // 2, 2.0, 3.0)

    def update_env(self, e: int):
        self.seen[e] = sum(self.turn[e, i] - self.before.turn[e, i] for i in range(self.n_agents))
        self.tally[e] += self._hidden[e, 2]
        self.slots[e, 1] += vec3(1.0, 2.0, 3.0)

    def success(self, e: int) -> bool:
        return self.seen[e] == 6 and self.steps[e] == 2

    def terminated(self, e: int, success: bool) -> bool:
        return self.steps[e] == 3

    def reward(self, e: int, i: int):
        return int(self.succeeded[e]) + 10 * int(self.ended[e])

    def observe(self, e: int, i: int):
        return self.turn[e, i]


def step(env):
    return env.step(torch.zeros(5, 3, 2))


@pytest.mark.xdist_group("diary")
def test_fields_have_their_declared_shapes():
    env = started(Diary)
    info = step(env)[4]
    found = {name: env.state[name] for name in ("order", "lucky", "slots", "spare", "table")} | info
    assert {name: (tuple(t.shape), t.dtype) for name, t in found.items()} == {
        "order": ((5,), torch.int32),
        "lucky": ((5, 3), torch.bool),
        "slots": ((5, 2, 3), torch.float32),
        "spare": ((5, 0), torch.float32),
        "table": ((5, 3, 5, 2, 4), torch.float32),
        "seen": ((5,), torch.int32),
        "first_step": ((5, 3), torch.float32),
        "tally": ((5,), torch.int32),
        "unused": ((5, 2), torch.float32),
        "success": ((5,), torch.bool),
    }


@pytest.mark.xdist_group("diary")
def test_hooks_run_in_order_state_lasts_an_episode_and_info_a_step():
    env = started(Diary, auto_reset=True, copy=False)
    for steps in (1, 2, 3) * 2:
        obs, reward, terminated, _, info = step(env)
        assert env.state.order.tolist() == [9123] * 5
        assert info["final_obs"][0, :, 0].tolist() == [steps, 2 * steps, 3 * steps]
        assert_same(obs, info["final_obs"] * (steps < 3))
        assert env.state.slots[0, :, 0].tolist() == [0, steps % 3]
        assert env.state.lucky.all() == (steps < 3)
        assert (info["seen"][0], info["tally"][0]) == (6, 5)
        assert info["first_step"].unique().tolist() == [steps == 1]
        assert not info["unused"].any()
        assert (info["success"][0], terminated[0]) == (steps == 2, steps == 3)
        assert reward.unique().tolist() == [[0, 1, 10][steps - 1]]
        for tensor in info.values():
            tensor.fill_(1)


@pytest.mark.xdist_group("diary")
def test_a_draw_is_fixed_by_the_episode_the_step_the_agent_and_its_number():
    env, draws = started(Diary), []
    for _ in range(2):
        env.reset()
        for _ in range(2):
            step(env)
            draws.append(env.state.draws.clone())
    draws = torch.stack(draws)
    assert_same(draws[..., 0], draws[..., 1])
    assert len(draws.unique()) == draws[..., 1:].numel()
    assert 2.0 <= draws.min() < 2.1 < 2.9 < draws.max() < 3.0
