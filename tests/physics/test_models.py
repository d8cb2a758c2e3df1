"""Free motion against closed forms."""

import math

import pytest
import torch
from sandbox import close, direction, put, random_actions, run, sandbox, tensor

import swarp
from swarp import Bicycle, DifferentialDrive, Holonomic, Quadrotor, WorldConfig, real, vec2
from swarp.testing import oracle_mismatch

pytestmark = pytest.mark.xdist_group("models")

TEAM = [
    Holonomic(),
    Holonomic(control="servo"),
    Holonomic(control="force", max_speed=10.0),
    DifferentialDrive(),
    Bicycle(),
    # A rougher drone that is pinched may either wedge or slip, and both obey Coulomb's law.
    Quadrotor(friction=0.2),
    Quadrotor(control="rates", friction=0.2),
    Quadrotor(motor_lag=0.05, friction=0.2),
]
VELOCITY, SERVO, FORCE, UNICYCLE, BICYCLE, QUAD, RATES, LAGGED = range(8)
G, MASS = 9.81, Quadrotor().mass
both_integrators = pytest.mark.parametrize("integrator", ["euler", "rk4"])


def make(integrator="rk4", n_envs=1, noise=(0.0, 0.0), seed=0, **world):
    config = WorldConfig(agents=TEAM, integrator=integrator, **world)
    options = {"action_noise": noise[0], "observation_noise": noise[1]}
    return sandbox(
        config, n_envs=n_envs, seed=seed, schedule="phased", **options
    )  # the quicker compile


def alone(integrator="rk4", dt=0.01, **options):
    """Every model above the origin, far from any wall, and touching nothing."""
    env = make(integrator, dt=dt, half_extent=50.0, height=100.0, **options)
    env.state.layer = 0
    env.state.pos[..., :2] = 0.0
    env.state.pos[:, QUAD:, 2] = 50.0
    return env


def drive(env, agent, action, steps):
    actions = torch.zeros(8, 4, dtype=torch.float64)
    actions[agent, : len(action)] = tensor(action)
    return run(env, steps, actions)


def matrix(attitude):
    """The rotation of a quaternion, by the exponential of its axis and angle."""
    axis, size = attitude[:3], attitude[:3].norm()
    return rotation(axis / size * 2 * torch.atan2(size, attitude[3]))


def rotation(vector):
    eye = torch.eye(3, dtype=torch.float64)
    return torch.linalg.matrix_exp(torch.linalg.cross(eye, tensor(vector).expand(3, 3)))


def test_differential_drive_turns_on_a_circle_of_speed_over_turn_rate():
    s = drive(alone(), UNICYCLE, [0.6, 2.0], 100)
    close(s.pos[0, UNICYCLE, :2], [0.3 * math.sin(2), 0.3 * (1 - math.cos(2))])
    close(s.heading[0, UNICYCLE], 2.0)


@pytest.mark.parametrize(("speed", "steer"), [(0.5, 0.4), (0.5, -0.7), (-0.3, 0.2)])
def test_bicycle_turns_about_a_point_abreast_of_its_rear_axle(speed, steer):
    s = drive(alone(), BICYCLE, [speed, steer], 100)
    centre = tensor([-0.04, 0.08 / math.tan(steer)])
    turn = speed / centre.norm() * math.copysign(1, steer)
    close(s.heading[0, BICYCLE], turn)
    close(s.pos[0, BICYCLE, :2], centre - rotation([0, 0, turn])[:2, :2] @ centre, 1e-8)


@pytest.mark.parametrize(("integrator", "order"), [("euler", 1), ("rk4", 4)])
def test_integrator_order(integrator, order):
    errors = []
    for steps in (20, 40):
        env = alone(integrator, dt=1 / steps)
        env.state.drag = 2.0
        s = run(env, steps, [[0] * 4, [0] * 4, [3, 0, 0, 0], [1, 3, 0, 0]])
        dragged = 1.5 * (1 - (1 - math.exp(-2)) / 2)
        arc = tensor([math.sin(3), 1 - math.cos(3)]) / 3
        errors.append(tensor([s.pos[0, FORCE, 0] - dragged, (s.pos[0, UNICYCLE, :2] - arc).norm()]))
    close((errors[0] / errors[1]).log2(), order, 0.1)


def test_euler_moves_at_the_new_velocity():
    s = drive(alone("euler"), FORCE, [2.0, 0.0], 10)
    close(s.pos[0, FORCE, 0], 2.0 * 0.01**2 * 55)


@both_integrators
def test_twice_the_mass_has_half_the_acceleration(integrator):
    env = alone(integrator, n_envs=2)
    env.state.mass[1] *= 2
    close(drive(env, FORCE, [3.0, -1.0], 50).vel[:, FORCE, :2], [[1.5, -0.5], [0.75, -0.25]])


@both_integrators
def test_servo_reaches_its_velocity_at_full_force(integrator):
    env = alone(integrator)
    close(drive(env, SERVO, [0.48, 0.64], 10).vel[0, SERVO, :2], [0.3, 0.4])
    close(drive(env, SERVO, [0.48, 0.64], 40).vel[0, SERVO, :2], [0.48, 0.64])


def test_speed_is_limited_in_length():
    s = run(alone(), 300, [[9.0, 9.0, 0, 0]] * 3)
    close(s.vel[0, :3].norm(dim=-1), [1.0, 1.0, 10.0])


@both_integrators
def test_thrust_of_mg_hovers_and_none_falls(integrator):
    actions = torch.zeros(2, 8, 4, dtype=torch.float64)
    actions[0, [QUAD, LAGGED]], actions[0, RATES, 0] = MASS * G / 4, MASS * G
    s = run(alone(integrator, n_envs=2), 40, actions)
    close(s.pos[0, QUAD:], [0, 0, 50])
    close(s.attitude[:, QUAD:], [0, 0, 0, 1])
    close(s.vel[1, [QUAD, RATES]], [0, 0, -0.4 * G])
    close(s.pos[:, :QUAD, 2], 0.05)


def test_thrust_points_along_the_body():
    env = alone()
    env.state.attitude[:, QUAD] = tensor([0, math.sin(0.15), 0, math.cos(0.15)])
    s = drive(env, QUAD, [MASS * G / 4 / math.cos(0.3)] * 4, 50)
    close(s.vel[0, QUAD], [0.5 * G * math.tan(0.3), 0, 0])


@pytest.mark.parametrize("rotor", range(4))
def test_a_rotor_turns_the_body_by_its_moment(rotor):
    s = drive(alone(dt=1e-5), QUAD, [0.1 * (k == rotor) for k in range(4)], 1)
    x, y = 0.046 * direction(math.pi / 4 + rotor * math.pi / 2)
    torque = 0.1 * tensor([y, -x, 0.00735 * (-1) ** (rotor + 1)])
    close(s.body_rate[0, QUAD] / 1e-5, torque / tensor([16.8e-6, 16.8e-6, 29.8e-6]), 1e-4)


@pytest.mark.parametrize(("integrator", "tolerance"), [("euler", 2e-5), ("rk4", 1e-9)])
def test_body_rates_are_about_the_body_axes(integrator, tolerance):
    env = alone(integrator, gravity=0.0)
    env.state.inertia_z = env.state.inertia_x
    env.state.attitude[:, QUAD] = tensor([0.5**0.5, 0, 0, 0.5**0.5])
    env.state.body_rate[:, QUAD, 2] = 1.0
    attitude = run(env, 100).attitude[0, QUAD]
    close(attitude.norm(), 1.0)
    close(matrix(attitude), rotation([math.pi / 2, 0, 0]) @ rotation([0, 0, 1]), tolerance)


def test_a_symmetric_top_precesses():
    env = alone(dt=0.002, gravity=0.0)
    env.state.body_rate[:, QUAD] = tensor([2.0, 0.0, 5.0])
    angle = 5 * (29.8 / 16.8 - 1)
    close(run(env, 500).body_rate[0, QUAD], [2 * math.cos(angle), 2 * math.sin(angle), 5], 1e-8)


def test_a_tumble_keeps_angular_momentum_and_energy():
    env, inertia, rate = alone(dt=0.002, gravity=0.0), tensor([1, 2, 3]), tensor([0.2, 6, 0.1])
    env.state.inertia_x, env.state.inertia_y, env.state.inertia_z = inertia
    env.state.body_rate[:, QUAD] = rate
    s = run(env, 1000)
    now = s.body_rate[0, QUAD]
    assert now[1] < 0  # the middle axis is unstable, so it has flipped
    close(matrix(s.attitude[0, QUAD]) @ (inertia * now), inertia * rate, 1e-6)
    close(now @ (inertia * now), rate @ (inertia * rate), 1e-6)


def test_motor_lag_is_first_order():
    s = drive(alone(dt=0.001), LAGGED, [0.1] * 4, 50)
    surplus = 0.1 - MASS * G / 4
    close(s.thrust[0, LAGGED], 0.1 - surplus / math.e)
    close(s.vel[0, LAGGED, 2], 4 * surplus / MASS * 0.05 / math.e, 1e-8)


@pytest.mark.parametrize("axis", range(3))
def test_rates_mode_tracks_at_its_gain(axis):
    env, wanted = alone(dt=0.001), [0.5 * (k == axis) for k in range(3)]
    s = drive(env, RATES, [MASS * G, *wanted], 50)
    close(s.body_rate[0, RATES], tensor(wanted) * (1 - math.exp(-30 * 0.05)), 1e-8)


@both_integrators
def test_lag_and_gain_are_stable_in_a_long_substep(integrator):
    env = alone(integrator, dt=0.2)
    actions = [[0] * 4] * RATES + [[MASS * G, 0, 0, 1.0], [0.08] * 4]
    s = run(env, 30, actions)
    close(s.body_rate[0, RATES], [0, 0, 1])
    close(s.thrust[0, LAGGED], 0.08)


def test_action_bounds_are_what_is_clamped():
    env = alone()
    env.state.max_speed[:, SERVO] = 0.01  # within one step's reach
    low, high = env.action_bounds
    assert env.act_dim == 4
    close(high[[BICYCLE, RATES]], [[1, 0.7, 1, 1], [0.48, 6, 6, 6]])
    close(low[[BICYCLE, RATES]], [[-1, -0.7, -1, -1], [0, -6, -6, -6]])
    env.state.inertia_x[:, RATES] = env.state.inertia_y[:, RATES] = 1e-7  # no rotor saturates
    env.state.inertia_z[:, RATES] = 1e-7
    env.state.max_thrust[:, RATES] = 1.0
    env.state.max_speed[:, UNICYCLE] = 1.0

    def outcome(actions):
        state, _ = env.pure_step(dict(env.state), actions[None])
        names = ("pos", "vel", "heading", "body_rate", "thrust")
        return torch.cat([state[name].reshape(8, -1) for name in names], 1)

    for slot in range(4):
        used = torch.tensor([slot < len(model.actions) for model in TEAM])
        for bound, outward in ((low, -1), (high, 1)):
            at = (low + high) / 2 + (high - low) * 0.1 * (torch.arange(4) == 0)
            at[:, slot] = bound[:, slot]
            shift = outward * (high - low) * (torch.arange(4) == slot)
            assert outcome(at + shift).equal(outcome(at))
            if slot or outward > 0:
                assert (outcome(at - 0.01 * shift) != outcome(at)).any(1).equal(used)


def test_unused_slots_may_hold_anything():
    first, second = make(), make()
    for actions in random_actions(first, 10):
        spoilt = actions.clone()
        spoilt[:, :QUAD, 2:] = torch.nan
        assert first.step(actions)[0].equal(second.step(spoilt)[0])


def test_a_drone_passes_over_a_ground_robot_and_lands_on_one():
    env = alone("euler", n_envs=2)
    env.state.layer[:, [VELOCITY, QUAD]] = 1
    env.state.pos[:, QUAD] = tensor([[-0.3, 0, 0.16], [0, 0, 0.3]])
    env.state.vel[0, QUAD, 0] = 1.0
    actions = torch.zeros(2, 8, 4, dtype=torch.float64)
    actions[0, QUAD] = MASS * G / 4
    s = run(env, 60, actions)
    close(s.pos[:, QUAD], [[0.3, 0, 0.16], [0, 0, 0.15]], 1e-6)
    close(s.pos[:, VELOCITY], [0, 0, 0.05])


def test_floor_and_ceiling_stop_a_drone():
    env = make(n_envs=2, height=1.0)
    env.state.layer = 0
    env.state.pos[:, QUAD, 2] = 0.5
    actions = torch.zeros(2, 8, 4, dtype=torch.float64)
    actions[1, QUAD] = 0.12
    close(run(env, 40, actions).pos[:, QUAD, 2], [0.05, 0.95])


@both_integrators
def test_oracle_agrees(integrator):
    env = make(integrator, 32, noise=(0.1, 0.01), half_extent=0.35, height=0.3, dt=0.02)
    assert max(oracle_mismatch(env, steps=30).values()) == 0


def standard_normal(samples):
    """Assert that the columns are independent standard normal numbers, to five sigma."""
    error = 5 / len(samples) ** 0.5
    close(samples.mean(0), 0.0, error)
    close(samples.T.cov(), torch.eye(samples.shape[1]), 2**0.5 * error)
    close((samples.abs() < 1).double().mean(0), math.erf(0.5**0.5), 0.5 * error)


def test_action_noise_is_a_share_of_the_limit_and_new_each_step():
    env = alone("euler", n_envs=4096, noise=(0.05, 0.0))
    env.state.max_speed[:, VELOCITY] = 2.0
    samples = []
    for _ in range(2):
        before = env.state.vel[:, FORCE, :2].clone()
        s = run(env, 1)
        samples += [s.vel[:, VELOCITY, :2] / 2.0, (s.vel[:, FORCE, :2] - before) / 0.01 / 5.0]
    standard_normal(torch.cat(samples, 1) / 0.05)


def test_observation_noise_leaves_the_state_alone():
    noisy, clean = alone(n_envs=4096, noise=(0.0, 0.2)), alone(n_envs=4096)
    actions = random_actions(clean, 2)
    errors = [(noisy.step(u)[0] - clean.step(u)[0])[:, :2].flatten(1) for u in actions]
    standard_normal(torch.cat(errors, 1) / 0.2)
    assert noisy.state.pos.equal(clean.state.pos)


def test_noise_follows_the_seed_and_the_env_index():
    def rollout(n_envs, seed):
        env = alone(n_envs=n_envs, noise=(0.1, 0.1), seed=seed)
        run(env, 3)
        assert env.observe().equal(env.observe())
        return torch.cat([env.observe() - env.state.pos.repeat(1, 1, 2), env.state.vel], -1)

    assert rollout(2, 1).equal(rollout(7, 1)[:2])
    assert (rollout(2, 1) != rollout(2, 2))[:, QUAD].all()
    assert (rollout(2, 1)[0] != rollout(2, 1)[1])[QUAD].all()


class Pendulum(swarp.Dynamics):
    """Drawn to the origin by a spring, with a battery that its effort drains."""

    actions = (swarp.signed("max_push"),)

    stiffness: float = 4.0
    max_push: float = 2.0
    spent: swarp.PerAgent[real]

    def rates(self, e: int, i: int, u, pos: vec2, vel: vec2, spent: real):
        return [vel, vec2(0.0, u[0]) - pos * self.stiffness[e, i], u[0] * u[0]]


def test_a_model_of_ones_own_and_no_code_for_the_others():
    config = WorldConfig(agents=[Pendulum()], integrator="rk4", dt=0.01, half_extent=5.0)
    env = sandbox(config, n_envs=2)
    put(env, pos=[[0.1, 0.0]], stiffness=[[4.0], [9.0]], max_speed=[10.0])
    s, omega = run(env, 100, [[5.0]]), tensor([2.0, 3.0])
    close(s.pos[:, 0, 0], 0.1 * omega.cos(), 1e-8)
    close(s.pos[:, 0, 1], 2.0 / omega**2 * (1 - omega.cos()), 1e-8)
    close(s.spent, 4.0)

    source, mixed = (each._backend.program.forward.module.source for each in (env, make()))
    for name in ("attitude", "wheelbase", "max_turn_rate", "max_force"):
        assert name in mixed
        assert name not in source
        assert name not in env.state


def test_a_broken_model_is_named():
    class Lost(Pendulum):
        def rates(self, e: int, i: int, u, pos: vec2, fuel: real):
            return [pos, fuel]

    class Limitless(Pendulum):
        actions = (swarp.signed("max_pull"),)

    with pytest.raises(TypeError, match=r"Lost.rates takes 'fuel'"):
        Lost()
    with pytest.raises(TypeError, match=r"Limitless.actions"):
        Limitless()
