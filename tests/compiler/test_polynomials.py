"""The float32 polynomials against torch's float64."""

import pytest
import torch
import warp as wp

import swarp
from swarp import PerEnv, Scenario, vec2


class Angles(Scenario):
    n_agents: int = 1

    given: PerEnv[vec2]

    def observe(self, e: int, i: int):
        x = self.given[e]
        return [wp.sin(x[0]), wp.cos(x[0]), wp.atan2(x[0], x[1])]


def test_values_and_slopes_are_within_a_few_roundings():
    generator = torch.Generator().manual_seed(0)
    scales = 10 ** (8 * torch.rand(40_000, 2, generator=generator) - 4)
    given = scales * (2 * torch.rand(40_000, 2, generator=generator) - 1)
    given[:9] = torch.cartesian_prod(*[torch.tensor([-1.0, 0.0, 1.0])] * 2)
    env = swarp.make(Angles, n_envs=len(given), device="cpu")
    env.reset()
    env.state.given = given.requires_grad_()
    ours, (y, x) = env.observe()[:, 0], given.double().T
    exact = torch.stack([y.sin(), y.cos(), y.atan2(x)], 1)
    assert ((ours - exact).abs().amax(0) < torch.tensor([2.4e-7, 2.4e-7, 6e-7])).all()
    [slope], [expected] = (torch.autograd.grad(each.sum(), given) for each in (ours, exact))
    torch.testing.assert_close(slope, expected, rtol=1e-4, atol=1e-5)


class Logarithm(Angles):
    def observe(self, e: int, i: int):
        return [wp.log(self.given[e][0])]


def test_a_logarithm_is_right_for_every_kind_of_number():
    given = torch.cat([torch.logspace(-44, 38.5, 20_000), torch.linspace(0.5, 2, 20_000)])
    given[:6] = torch.tensor([0.0, -0.0, -1.0, 1.0, torch.inf, torch.nan])
    env = swarp.make(Logarithm, n_envs=len(given), device="cpu")
    env.reset()
    env.state.given = given.requires_grad_()[:, None]
    with pytest.raises(swarp.SimulationError, match=r"observation in env 2, env 5$") as nan:
        env.observe()
    ours = nan.value.result[:, 0, 0]
    torch.testing.assert_close(
        ours.double(), given.double().log(), rtol=3e-7, atol=0, equal_nan=True
    )
    [slope] = torch.autograd.grad(ours.sum(), given)
    torch.testing.assert_close(slope[2000:], 1 / given[2000:])


def test_any_finite_angle_gives_a_value_in_range():
    env = swarp.make(Angles, n_envs=4, device="cpu")
    env.reset()
    env.state.given = torch.tensor([[1e7], [-1e12], [3e38], [1e-45]])
    assert (env.observe()[:, 0, :2].abs() <= 1 + 2e-7).all()


class Exponential(Angles):
    def observe(self, e: int, i: int):
        return [wp.exp(self.given[e][0])]


def test_an_exponential_is_right_for_every_kind_of_number():
    given = torch.cat([torch.linspace(-110, 95, 20_000), torch.linspace(-1, 1, 20_000)])
    given[:4] = torch.tensor([0.0, -torch.inf, torch.inf, torch.nan])
    env = swarp.make(Exponential, n_envs=len(given), device="cpu")
    env.reset()
    env.state.given = given.requires_grad_()[:, None]
    with pytest.raises(swarp.SimulationError, match=r"observation in env 3$") as nan:
        env.observe()
    ours, exact = nan.value.result[:, 0, 0], given.double().exp().float()
    torch.testing.assert_close(ours, exact, rtol=2.4e-7, atol=1.2e-38, equal_nan=True)
    [slope] = torch.autograd.grad(ours.sum(), given)
    torch.testing.assert_close(slope[20_000:], exact[20_000:])
