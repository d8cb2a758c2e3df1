"""Device code computes what Python would, and its gradient is the one that torch finds."""

from types import SimpleNamespace

import pytest
import torch
import warp as wp

import swarp
from swarp import EnvInfo, PerEnv, Scenario, real, sized
from swarp.device import argmax, argmin, unrolled

pytestmark = pytest.mark.xdist_group("language")

N = 19  # past the 16 turns that Warp unrolls by itself
CASES = []


def case(function):
    CASES.append(function)
    return function


@case
def squared_sum(self, e):
    total = sum(self.x[e, k] * self.x[e, k] for k in range(N))
    return total * total


@case
def filtered_sum(self, e):
    return self.x[e, 0] * sum(self.x[e, k] for k in range(1, N, 2) if self.x[e, k] > 0.0)


@case
def sum_to_a_run_time_bound(self, e):
    return self.x[e, 1] * sum(self.x[e, k] for k in range(e % N))


@case
def least_times_greatest(self, e):
    least = min(self.x[e, k] * self.x[e, 0] for k in range(N))
    return least * max(self.x[e, k] for k in range(N) if k != 3)


@case
def nested_reductions(self, e):
    return sum(min(abs(self.x[e, j] - self.x[e, k]) for j in range(N) if j != k) for k in range(N))


@case
def any_and_all(self, e):
    some = any(self.x[e, k] > 0.9 for k in range(N))
    every = all(self.x[e, k] < 0.8 for k in range(N) if k > 10)
    return float(some) + 2.0 * float(every)


@case
def any_and_all_of_nothing(self, e):
    some = any(self.x[e, k] < 9.0 for k in range(0))
    return float(some) + 2.0 * float(all(self.x[e, k] > 9.0 for k in range(0)))


@case
def loop_that_carries_a_product(self, e):
    value = 1.0
    for k in range(N):
        value = value * (1.0 + 0.3 * self.x[e, k])
    return value


@case
def loop_whose_sum_is_used(self, e):
    total = 0.0
    for k in range(N):
        total += self.x[e, k]
    return total * total


@case
def loop_with_a_running_minimum(self, e):
    least = 9.0
    for k in range(N):
        if self.x[e, k] < least:
            least = self.x[e, k]
    return least * least


@case
def loop_that_continues(self, e):
    total = 0.0
    for k in range(N):
        if self.x[e, k] < 0.0:
            continue
        total += self.x[e, k] * self.x[e, k]
    return total


@case
def carrying_loop_that_continues(self, e):
    value = 1.0
    for k in range(4):
        if self.x[e, k] < 0.0:
            continue
        value = value * self.x[e, k]
    return value


@case
def loop_that_returns(self, e):
    for k in range(5):
        if self.x[e, k] > 0.3:
            return self.x[e, k] * self.x[e, 6]
    return self.x[e, 7]


@case
def nested_loops(self, e):
    total = 0.0
    for j in range(N):
        inner = 0.0
        for k in range(3):
            inner += self.x[e, k] * self.x[e, j]
        total += inner * inner
    return total


def first_positive(self, e) -> int:
    k = 0
    while k < N - 1:
        if self.x[e, k] > 0.0:
            break
        k += 1
    return k


@case
def while_loop_that_finds_an_index(self, e):
    found = self.x[e, first_positive(self, e)]
    return found * found


@case
def branches_and_early_returns(self, e):
    a, b = self.x[e, 0], self.x[e, 1]
    if -0.3 < a < 0.3 and not b > 0.5:
        return a * b
    elif a > 0.0 or b > 0.0:
        a = a * a
    return a - b if a > b else b * a


@case
def swap(self, e):
    a, b = self.x[e, 0], self.x[e, 1]
    a, b = b * a, a
    return a - 2.0 * b


def at_least_two(k):
    if k < 2:
        k = 2
    return k


@case
def parameter_changed_in_a_branch(self, e):
    return self.x[e, at_least_two(e % 5)]


def scaled(value, /, factor=2.0, *, shift=0.5):
    return value * factor + shift


@case
def every_kind_of_parameter(self, e):
    return scaled(self.x[e, 0]) * scaled(self.x[e, 1], shift=self.x[e, 2], factor=self.gain)


@case
def remainder_of_a_negative_integer(self, e):
    return float((e - 7) % 5) + 10.0 * float((e - 7) % -5)


@case
def floor_division_of_a_negative_integer(self, e):
    return float((e - 7) // 5) + 10.0 * float((e - 7) // -5)


@case
def remainder_of_a_negative_float(self, e):
    return (self.x[e, 0] * 5.0) % 2.0


@case
def floor_division_of_a_negative_float(self, e):
    return (self.x[e, 0] * 5.0) // 2.0


@case
def true_division_of_integers(self, e):
    return float(e / 4)


@case
def augmented_remainder(self, e):
    k = e - 7
    k %= 5
    return float(k)


@case
def or_gives_an_operand(self, e):
    return (self.unset or 3.0) * (self.gain or 5.0) * (self.nothing or self.x[e, 0])


@case
def and_gives_an_operand(self, e):
    return float(self.count and 7)


@case
def constants_follow_the_dtype(self, e):
    return self.x[e, 0] * 0.1 + 1 / 3 + self.count * 0.7 + self.twice_gain


@case
def locals_named_like_the_compilers(self, e):
    vec2, quat, mod, div = self.x[e, 0], self.x[e, 1], e % 3, e / 2
    return vec2 * quat + float(mod) + div


ALL = tuple(CASES)


@wp.func
def cube(value: float):
    return value * value * value


def filled(self, e):
    v = swarp.vec3(self.x[e, 0], self.x[e, 1], self.x[e, 2])
    for k in range(N):
        v[k % 2] = self.x[e, k] * self.x[e, k]
    return v


class Base(Scenario):
    def offset(self, e: int):
        return self.x[e, 0]


class Language(Base):
    n_agents: int = 1
    gain: float = 1.5
    nothing: float = 0.0
    unset: float | None = None
    count: int = 3

    x: PerEnv[real] = sized(N)
    total: PerEnv[real]
    results: EnvInfo[real] = sized(len(ALL))
    picks: EnvInfo[int] = sized(4)
    overwritten: EnvInfo[real]

    @property
    def twice_gain(self):
        return 2 * self.gain

    def offset(self, e: int):
        return super().offset(e) + 1.0

    def update_env(self, e: int):
        for k, function in enumerate(ALL):
            self.results[e, k] = function(self, e)
        self.picks[e, 0] = argmin(self.x[e, k] for k in range(N))
        self.picks[e, 1] = argmax(self.x[e, k] for k in range(2, N))
        self.picks[e, 2] = argmin(self.x[e, k] for k in range(N) if self.x[e, k] > 9.0)
        self.picks[e, 3] = argmax(real(k // 4) for k in range(7))
        self.overwritten[e] = self.x[e, 0]
        if self.x[e, 1] > 0.0:
            self.overwritten[e] = self.x[e, 1]
        self.total[e] = self.total[e] * self.x[e, 0] + self.x[e, 1]

    def reward(self, e: int, i: int):
        return self.total[e] * self.before.total[e]

    def edits(self, e: int):
        v = swarp.vec2(self.x[e, 2], self.x[e, 3])
        old, square = v, wp.dot(v, v)
        v[0] = v[0] * v[1]
        if v[0] > 0.0:
            v.y += self.x[e, 4]
        return [v, square, old[0], filled(self, e)]

    def observe(self, e: int, i: int):
        v = swarp.vec2(self.x[e, 0], self.x[e, 1])
        summed = sum(v * self.x[e, k] for k in range(N))
        return [
            self.edits(e),
            [v, [self.x[e, k] for k in unrolled(4) if k % 2]],
            wp.dot(summed, summed),
            wp.atan2(v[1], v[0]),
            cube(v[0]),
            self.offset(e),
            [e, v[0] > 0.0, [] if self.unset is None else v],
        ]


@pytest.fixture(scope="module")
def env():
    return swarp.make(Language, n_envs=24, dtype=torch.float64, device="cpu")


@pytest.fixture
def x(env):
    generator = torch.Generator().manual_seed(0)
    x = (2 * torch.rand(env.n_envs, N, generator=generator, dtype=env.dtype) - 1).requires_grad_()
    env.reset()
    env.state.x = x
    return x


def step(env):
    return env.step(torch.zeros(env.n_envs, 1, 2))


def gradient(value, x):
    weights = torch.linspace(1, 2, value.numel(), dtype=x.dtype).view(value.shape)
    return torch.autograd.grad((value * weights).sum() + 0 * x.sum(), x)[0]


def assert_exact(ours, theirs, x):
    torch.testing.assert_close(ours, theirs, rtol=1e-12, atol=1e-12)
    torch.testing.assert_close(gradient(ours, x), gradient(theirs, x), rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("function", ALL, ids=lambda function: function.__name__)
def test_value_and_gradient_are_pythons(env, x, function):
    host = SimpleNamespace(**env.scenario.options(), x=x, twice_gain=3.0)
    values = [torch.as_tensor(function(host, e), dtype=x.dtype) for e in range(env.n_envs)]
    if function is floor_division_of_a_negative_float:  # torch has no gradient for it
        values = [value.detach() for value in values]
    assert_exact(step(env)[4]["results"][:, ALL.index(function)], torch.stack(values), x)


def test_argmin_and_argmax_give_the_first_extreme_or_minus_one(env, x):
    least, greatest, of_nothing, tied = step(env)[4]["picks"].T
    assert least.tolist() == x.argmin(1).tolist()
    assert greatest.tolist() == (x[:, 2:].argmax(1) + 2).tolist()
    assert of_nothing.unique().tolist() == [-1]
    assert tied.unique().tolist() == [4]


def test_lists_join_vectors_scalars_and_calls(env, x):
    a, b, _, d = x[:, :4].T
    summed = (a * a + b * b) * x.sum(1) ** 2
    parts = [a, b, b, d, summed, b.atan2(a), a**3, a + 1, torch.arange(24), a > 0]
    assert_exact(step(env)[0][:, 0, 7:], torch.stack(parts, 1), x)


def test_a_vectors_component_may_be_assigned(env, x):
    a, b, c = x[:, 2:5].T
    parts = [a * b, b + c * (a * b > 0), a * a + b * b, a, x[:, 18] ** 2, x[:, 17] ** 2, a]
    assert_exact(step(env)[0][:, 0, :7], torch.stack(parts, 1), x)


def test_state_updated_in_place_has_an_exact_gradient_over_steps(env, x):
    totals = [0 * x[:, 0]]
    for _ in range(4):
        totals.append(totals[-1] * x[:, 0] + x[:, 1])
        reward = step(env)[1]
    assert_exact(reward[:, 0], totals[-1] * totals[-2], x)


def test_an_overwritten_store_gets_no_gradient(env, x):
    assert_exact(step(env)[4]["overwritten"], torch.where(x[:, 1] > 0, x[:, 1], x[:, 0]), x)


def test_a_reset_cuts_the_gradient_though_no_hook_reads_the_ending():
    env = swarp.make(Language, dtype=torch.float64, device="cpu", max_steps=1, auto_reset=True)
    env.reset()
    env.state.x = x = torch.rand(
        1, N, generator=torch.Generator(), dtype=env.dtype
    ).requires_grad_()
    obs, *_, info = step(env)
    for after_the_reset in (obs, env.state.x):
        [grad] = torch.autograd.grad(after_the_reset.sum(), x, retain_graph=True)
        assert not grad.any()
    assert gradient(info["final_obs"], x).any()
