"""Delays, acceleration limits and drones, against closed forms, the oracle and rotorpy."""

import numpy as np
import pytest
import torch
from sandbox import Sandbox, close, random_actions, run, sandbox, tensor

import swarp
from swarp import Bicycle, Crazyflie, DifferentialDrive, Holonomic, Quadrotor, WorldConfig
from swarp import device as d
from swarp.testing import oracle_mismatch
from swarp.testing.compare import gradient_errors

pytestmark = pytest.mark.xdist_group("robots")

WHEELED = [
    Holonomic(command_delay=7.0),
    DifferentialDrive(max_acceleration=2.0, max_turn_acceleration=5.0),
    Bicycle(max_acceleration=1.0, max_steer_rate=2.0, command_delay=1.5),
]
DRONES = [
    Crazyflie(imu=True),
    Crazyflie(control="velocity", command_delay=1.0),
    Crazyflie(control="position"),
    Quadrotor(control="position", command_delay=2.0),
]


def on_wheels(n_envs=1, **settings):
    world = WorldConfig(agents=WHEELED, substeps=3, dt=0.06, half_extent=20.0)
    return sandbox(world, n_envs=n_envs, **settings)


class Flight(Sandbox):
    def observe(self, e: int, i: int):
        return [self.pos[e, i], d.accelerometer(self, e, i), d.gyro(self, e, i)]


def flight(n_envs=1, **world):
    """The drones, far apart and high up."""
    config = WorldConfig(agents=DRONES, dt=0.01, half_extent=50.0, height=100.0, **world)
    settings = {"dtype": torch.float64, "max_steps": 10**6, "schedule": "phased"}
    env = swarp.make(Flight, config=config, n_envs=n_envs, **settings)
    env.reset()
    env.state.pos = tensor([[-6, 0, 50], [-2, 0, 50], [2, 0, 5], [6, 0, 5]])
    return env


def test_a_command_arrives_after_its_envs_delay():
    env = on_wheels(4)
    env.state.pos = tensor([[0, 0], [0, 5], [0, 10]])
    env.state.command_delay[:, 0] = delays = tensor([0, 2.5, 7, 9])
    close(run(env, 4, [[1.0, 0.0]]).pos[:, 0, 0], (12 - delays) * 0.02)
    with pytest.raises(
        ValueError, match="command_delay must be finite and at least 0 and at most 9"
    ):
        env.state.command_delay = 10.0


def test_wheels_reach_their_speed_at_their_limit_of_acceleration():
    env = on_wheels()
    env.state.pos = tensor([[0, 0], [0, 5], [0, 10]])
    env.state.max_acceleration[:, 1] = 4.0
    actions = [[0.0, 0.0], [1.0, 0.0], [1.0, 0.0]]
    close(run(env, 2, actions).vel[0, 1], [4.0 * 0.12, 0.0])
    close(run(env, 3, actions).vel[0, 1:, 0], [1.0, 0.28])


@pytest.mark.parametrize("frame_skip", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_oracle_agrees_on_wheels(frame_skip):
    env = on_wheels(8, auto_reset=True, max_steps=8, frame_skip=frame_skip)
    assert not any(oracle_mismatch(env, 12).values())


@pytest.mark.slow
def test_the_oracle_agrees_on_drones():
    world = WorldConfig(agents=DRONES, dt=0.02, substeps=2, half_extent=0.3, height=4.0)
    env = sandbox(world, n_envs=8)
    env.state.layer, env.state.pos[..., 2] = 0, tensor([1.0, 1.2, 1.5, 2.5])
    assert not any(oracle_mismatch(env, 6).values())


@pytest.mark.slow
def test_gradients_pass_through_delays_limits_controllers_and_wakes():
    drones = flight(32)
    drones.state.pos = tensor([[0, 0, 5], [0.03, 0, 5.4], [0, 0.04, 5.2], [6, 0, 5]])
    for env in (on_wheels(32), drones):
        errors = gradient_errors(env, 0.9 * random_actions(env, 5, hold=2), ["pos"])
        assert len(errors) >= 8
        assert errors.max() < 1e-5


HOVER = [Crazyflie().mass * 9.81 / 4] * 4


def test_the_onboard_controller_holds_a_velocity_and_reaches_a_pose():
    env = flight()
    state = run(env, 800, [HOVER, [0.6, -0.3, 0.2, 0.5], [1, 1, 6, 2.5], [5, -1, 4, -3]])
    assert state.body_rate[0, 1].norm() == pytest.approx(0.5, abs=0.01)
    close(state.vel[0, 1], [0.6, -0.3, 0.2], 0.02)
    close(state.pos[0, 2:], [[1, 1, 6], [5, -1, 4]], 0.01)
    close(2 * state.attitude[0, 2:, 2].atan2(state.attitude[0, 2:, 3]), [2.5, -3], 0.01)


def test_an_accelerometer_reads_gravity_in_a_hover_and_nothing_in_a_fall():
    env = flight()
    env.state.rotor_drag, env.state.inflow_drag = 0.0, 0.0
    run(env, 5, [HOVER])
    close(env.observe()[0, 0, 3:], [0, 0, 9.81, 0, 0, 0])
    run(env, 50)
    env.state.vel = 0.0
    run(env, 1)
    close(env.observe()[0, 0, 3:6], 0.0, 1e-3)


def test_a_drone_above_pushes_one_below_by_the_published_fit():
    env = flight(2)
    env.state.pos[0, 1] = env.state.pos[0, 0] + tensor([0.02, 0.0, 1.0])
    env.state.pos[1, 1] = env.state.pos[1, 0] - tensor([0.02, 0.0, 1.0])
    force = 2267.18 * (0.0231348 / 4) ** 2 * np.exp(-(0.02**2) / 2 / 0.05**2)
    close(run(env, 1, [HOVER]).vel[:, 0, 2], [-force / 0.03 * 0.01, 0.0])


@pytest.mark.parametrize(
    "world", [{"integrator": "rk4"}, pytest.param({"substeps": 32}, marks=pytest.mark.slow)]
)
def test_the_crazyflie_stays_within_a_centimetre_of_rotorpys_for_two_seconds(world):
    pytest.importorskip("rotorpy", reason="needs tests/suites/requirements.txt")
    from rotorpy.vehicles.crazyflie_params import quad_params
    from rotorpy.vehicles.multirotor import Multirotor

    env, rng, order = flight(**world), np.random.default_rng(0), [0, 3, 2, 1]
    state = {name: np.zeros(3) for name in ("v", "w", "wind")}
    state |= {"x": np.array([-6.0, 0, 50]), "q": np.array([0.0, 0, 0, 1])}
    state["rotor_speeds"] = env.state.rotor_speed[0, 0].numpy().copy()
    theirs = Multirotor(quad_params, state, control_abstraction="cmd_motor_thrusts")
    for _ in range(10):
        thrusts = np.array(HOVER) * (1.0 + 0.1 * rng.normal() + 0.005 * rng.normal(size=4))
        run(env, 20, thrusts[None])
        for _ in range(20):
            state = theirs.step(state, {"cmd_motor_thrusts": thrusts[order]}, 0.01)
    assert np.linalg.norm(state["x"] - (-6, 0, 50)) > 1.0
    assert np.linalg.norm(env.state.pos[0, 0].numpy() - state["x"]) < 0.01
