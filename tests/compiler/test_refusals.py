"""Code that breaks a rule raises ScenarioError at the line that is marked `# here`."""

import inspect
import random

import pytest
import torch
import warp as wp
from twins import Beacon, started

import swarp
from swarp import AgentInfo, Body, Circle, EnvInfo, PerAgent, PerEnv, Scenario, ScenarioError, real
from swarp._engine.layout import KernelSettings, Layout
from swarp._engine.program import program_for, roots
from swarp.device import argmin, nearest, unrolled

AT_MAKE, AT_GRADIENT = {}, {}


def refused(message, when=AT_MAKE):
    def add(cls):
        when[cls] = message
        return cls

    return add


class Task(Scenario):
    n_agents: int = 2
    gain: float = 1.0

    x: PerAgent[real]
    shared: PerEnv[real]
    note: AgentInfo[real]
    team_note: EnvInfo[real]


@refused("name 'undefined' is not defined")
class UndefinedName(Task):
    def reward(self, e, i):
        return undefined  # here  # noqa: F821


def broken_helper(self, e, i):
    return self.headng[e, i]  # here


@refused("no attribute 'headng'. Did you mean 'heading'")
class TypoInAHelper(Task):
    marked = broken_helper

    def observe(self, e, i):
        return broken_helper(self, e, i)


@refused("'x' holds a float, not a vector of 2")
class VectorIntoScalar(Task):
    def update(self, e, i):
        self.x[e, i] = self.pos[e, i]  # here


@refused("takes 2 indices")
class MissingIndex(Task):
    def reward(self, e, i):
        return self.x[e]  # here


@refused("index 2 is outside 'x'")
class IndexPastTheEnd(Task):
    def reward(self, e, i):
        return self.x[e, self.n_agents]  # here


@refused("division by zero")
class ConstantDividedByZero(Task):
    def reward(self, e, i):
        return 1 / (self.n_agents - 2)  # here


@refused("no good")
class Raises(Task):
    def update(self, e, i):
        raise ValueError("no good")  # here


@refused("recursive")
class Recursive(Task):
    def reward(self, e, i):
        return self.reward(e, i)  # here


@refused("known at compile time")
class RunTimeComprehension(Task):
    def observe(self, e, i):
        return [self.x[e, j] for j in range(i)]  # here


@refused("compile-time numbers")
class RunTimeUnrolled(Task):
    def update(self, e, i):
        for _ in unrolled(i):  # here
            self.x[e, i] = 1.0


@refused("needs a generator")
class ArgminOfAList(Task):
    def reward(self, e, i):
        return real(argmin([self.x[e, 0], self.x[e, 1]]))  # here


@refused("cannot have an `else`")
class LoopWithElse(Task):
    def update(self, e, i):
        for _ in range(2):  # here
            pass
        else:
            self.x[e, i] = 1.0


@refused("one whole element")
class StoreToAComponent(Task):
    def update(self, e, i):
        self.vel[e, i][0] = 0.0  # here


@refused("one whole element")
class StoreToAnOption(Task):
    def update(self, e, i):
        self.gain = 2.0  # here


@refused("agents run this hook at once")
class ReadsAnothersElement(Task):
    def update(self, e, i):
        other = self.x[e, nearest(self, e, i)]  # here
        self.x[e, i] = other


@refused("agents run this hook at once")
class WritesAnothersElement(Task):
    def update(self, e, i):
        self.x[e, 1 - i] = 1.0  # here


@refused("agents run this hook at once")
class ChangesItsIndex(Task):
    def update(self, e, i):
        if i > 0:
            i = 0
        self.x[e, i] = 1.0  # here


@refused("agents run this hook at once")
class AgentsShareAStore(Task):
    def update(self, e, i):
        self.shared[e] += 1.0  # here


@refused("agents run this hook at once")
class RewardReadsAnothersInfo(Task):
    def reward(self, e, i):
        team = sum(self.note[e, j] for j in range(2))  # here
        self.note[e, i] = 1.0
        return team


@refused("may not write 'x'")
class RewardWritesState(Task):
    def reward(self, e, i):
        self.x[e, i] = 1.0  # here
        return 0.0


@refused("may not write 'x'")
class ObserveWrites(Task):
    def observe(self, e, i):
        self.x[e, i] = 1.0  # here
        return self.pos[e, i]


@refused("may not write 'team_note'")
class SuccessWrites(Task):
    def success(self, e):
        self.team_note[e] = 1.0  # here
        return False


@refused("may not write 'shared'")
class TerminatedWrites(Task):
    def terminated(self, e, success):
        self.shared[e] = 1.0  # here
        return success


@refused("may not write 'shared'")
class SteerWrites(Task):
    def world(self):
        return super().world().replace(bodies=[Body(shapes=[Circle(radius=0.1)], scripted=True)])

    def steer(self, e, b):
        self.shared[e] = 1.0  # here
        return swarp.vec2(0.0)


@refused("exists only during a step")
class ObserveReadsInfo(Task):
    def observe(self, e, i):
        return self.note[e, i]  # here


@refused("exists only during a step")
class ObserveReadsBefore(Task):
    def observe(self, e, i):
        return self.before.pos[e, i]  # here


@refused("exists only during a step")
class ResetWritesInfo(Task):
    def reset(self, e, i):
        self.note[e, i] = 1.0  # here


@refused("has no `before`")
class InfoBefore(Task):
    def reward(self, e, i):
        return self.before.note[e, i]  # here


@refused("'succeeded'")
class UpdateReadsTheVerdict(Task):
    def update(self, e, i):
        self.note[e, i] = real(self.succeeded[e])  # here


@refused("while loop has no exact gradient", AT_GRADIENT)
class While(Task):
    def reward(self, e, i):
        value = self.x[e, i] + 2.0
        while value > 1.0:  # here
            value = value * 0.5
        return value


@refused("loop has no exact gradient", AT_GRADIENT)
class CarriesToARunTimeBound(Task):
    def reward(self, e, i):
        value = 1.0
        for j in range(i):  # here
            value = value * self.x[e, j]
        return value


@refused("too long to differentiate", AT_GRADIENT)
class CarriesFor257Turns(Task):
    def reward(self, e, i):
        value = 1.0
        for _ in range(257):  # here
            value = value * self.x[e, i]
        return value


@refused("read after the same hook wrote it", AT_GRADIENT)
class Rereads(Task):
    def update(self, e, i):
        self.x[e, i] = self.pos[e, i][0]
        self.note[e, i] = self.x[e, i]  # here


@refused("read after the same hook wrote it", AT_GRADIENT)
class RereadsInTheNextTurn(Task):
    def update_env(self, e):
        for j in range(2):
            self.shared[e] = self.shared[e] * self.x[e, j]  # here


@refused("read after the same hook wrote it", AT_GRADIENT)
class RereadsTheLastTurnsElement(Task):
    def update_env(self, e):
        for j in range(2):
            self.x[e, j] = self.x[e, 1 - j] * self.x[e, j]  # here


@refused("needs an index")
class NoIndex(Task):
    def reward(self, e, i):
        return 2.0 * self.x  # here


@refused("index -3 is outside 'x'")
class NegativeIndexPastTheStart(Task):
    def reward(self, e, i):
        return self.x[e, -3]  # here


@refused("the first index must be `e`")
class AnotherEnv(Task):
    def reward(self, e, i):
        return self.x[0, i]  # here


@refused("the first index must be `e`")
class AnotherEnvInAHelper(Task):
    def reward(self, e, i):
        return real(nearest(self, e + 1, i))  # here


@refused("must be an int, not a float")
class FloatIndex(Task):
    def reward(self, e, i):
        return self.x[e, i / 2]  # here


@refused(r"random\(\) does not work")
class HostFunction(Task):
    def reward(self, e, i):
        return random.random()  # here


@refused("backend='python'")
class Prints(Task):
    def reward(self, e, i):
        print(self.x[e, i])  # here
        return 0.0


@refused("`<` does not work on a vector of 2 and a vector of 2")
class OrdersVectors(Task):
    def reward(self, e, i):
        return self.pos[e, i] < self.vel[e, i]  # here


@refused("neither true nor false")
class TestsAVector(Task):
    def reward(self, e, i):
        return 1.0 if self.pos[e, i] else 0.0  # here


@refused("a vector of 2 and a vector of 3")
class AddsUnequalVectors(Task):
    def reward(self, e, i):
        return (self.pos[e, i] + swarp.vec3(1.0))[0]  # here


@refused(r"dot\(\) cannot take a float and a vector of 2")
class WrongForWarp(Task):
    def reward(self, e, i):
        return wp.dot(1.0, self.pos[e, i])  # here


@refused("'y' is a vector of 2 on one path and a float on another")
class TwoTypes(Task):
    def reward(self, e, i):
        y = 1.0
        if self.x[e, i] > 0.0:
            y = self.pos[e, i]
        return swarp.device.norm(y)  # here


@refused("may have another name")
class ChangesAnAliasedList(Task):
    def reward(self, e, i):
        first = [self.x[e, i]]
        second = first
        second.append(1.0)  # here
        return sum(first)


@refused("may have another name")
class ChangesAnAliasedLongList(Task):
    def reward(self, e, i):
        first = [self.x[e, i] * k for k in range(40)]
        second = first
        second[0] = 1.0  # here
        return sum(first)


@refused("could join a vector of 2 to a list or add it")
class AddsAVectorToAList(Task):
    def observe(self, e, i):
        seen = [1.0, 2.0]
        seen += self.pos[e, i]  # here
        return seen


@refused("a list's length is fixed")
class FiltersAList(Task):
    def observe(self, e, i):
        return [self.x[e, j] for j in range(2) if j != i]  # here


@refused("does not fit the 32-bit integers")
class HugeInteger(Task):
    def reward(self, e, i):
        return i * 2**40  # here


@refused("a lambda does not work")
class Lambda(Task):
    def reward(self, e, i):
        return max(self.x[e, 0], self.x[e, 1], key=lambda x: -x)  # here


@refused("use `assert`")
class RaisesAtRunTime(Task):
    def reward(self, e, i):
        if self.x[e, i] > 0.0:
            raise ValueError  # here
        return 0.0


@refused("write low=")
class BoundsInPlaceOfADraw(Task):
    def reward(self, e, i):
        return swarp.device.uniform(self, e, i, -1.0, 1.0)  # here


@refused("give both low")
class IntegerBoundsInPlaceOfADraw(Task):
    def reward(self, e, i):
        return swarp.device.uniform(self, e, i, 0, 10)  # here


@refused("from 1 to 16384 numbers")
class VectorTooLong(Task):
    def observe(self, e, i):
        return wp.vector(0.0, length=20_000)  # here


@refused("loop has no exact gradient", AT_GRADIENT)
class BreaksBeforeARunTimeBound(Task):
    def reward(self, e, i):
        value = 0.0
        for j in range(i):  # here
            if self.x[e, j] > 0.0:
                break
            value += self.x[e, j]
        return value


@refused("more copies of long vectors", AT_GRADIENT)
class CopiesALongVectorTooOften(Task):
    def reward(self, e, i):
        v = wp.vector(1.0, length=4096)
        for k in range(200):
            v[k] = v[k + 1] * self.x[e, i]  # here
        return v[0]


def assert_points_at_the_mark(error, cls):
    lines, first = inspect.getsourcelines(getattr(cls, "marked", cls))
    [(number, line)] = [(first + k, line) for k, line in enumerate(lines) if "# here" in line]
    assert str(error).startswith(f"{__file__}:{number}: ")
    assert str(error).endswith(line.strip())


@pytest.mark.parametrize("cls", AT_MAKE)
def test_refused_at_make(cls):
    with pytest.raises(ScenarioError, match=AT_MAKE[cls]) as caught:
        swarp.make(cls, device="cpu")
    assert_points_at_the_mark(caught.value, cls)


@pytest.mark.parametrize("cls", AT_GRADIENT)
def test_refused_for_a_gradient(cls):
    layout = Layout(
        cls(), KernelSettings()
    )  # translating needs no compile, which `make` would start
    program = program_for(layout, roots(layout, "fused", auto_reset=False), 4)
    with pytest.raises(ScenarioError, match=AT_GRADIENT[cls]) as caught:
        program.backward("step")
    assert_points_at_the_mark(caught.value, cls)


def test_code_without_a_gradient_still_runs_forwards():
    env = started(While)
    assert env.step(torch.zeros(5, 2, 2))[1].unique().tolist() == [1.0]
    for _ in range(2):
        reward = env.step(torch.zeros(5, 2, 2, requires_grad=True))[1]
        with pytest.raises(ScenarioError, match="while loop"):
            reward.sum().backward()


@pytest.mark.xdist_group("beacon")
@pytest.mark.parametrize("cls", [UndefinedName, VectorIntoScalar])
def test_a_broken_scenario_fails_alike_each_time_and_harms_no_other(cls):
    messages = set()
    for _ in range(3):
        with pytest.raises(ScenarioError) as caught:
            swarp.make(cls, device="cpu")
        messages.add(str(caught.value))
        assert (started(Beacon).step(torch.zeros(5, 2, 2))[1] < 0).all()
    assert len(messages) == 1


class RewardReturnsNothing(Task):
    def reward(self, e, i):  # here
        self.note[e, i] = 1.0


class RewardReturnsAVector(Task):
    def reward(self, e, i):  # here
        return self.pos[e, i]


class RewardMayNotReturn(Task):
    def reward(self, e, i):  # here
        if self.x[e, i] > 0.0:
            return 1.0


class ObserveReturnsNothing(Task):
    def observe(self, e, i):  # here
        pass


class RewardLacksAParameter(Task):
    def reward(self, e):  # here
        return 0.0


class SuccessReturnsAFloat(Task):
    def success(self, e):  # here
        return self.x[e, 0]


class SuccessReturnsNothing(Task):
    def success(self, e):  # here
        pass


@pytest.mark.parametrize(
    "cls",
    [
        RewardReturnsNothing,
        RewardReturnsAVector,
        SuccessReturnsAFloat,
        RewardMayNotReturn,
        ObserveReturnsNothing,
        RewardLacksAParameter,
        SuccessReturnsNothing,
    ],
)
def test_a_hook_of_the_wrong_form_is_blamed(cls):
    with pytest.raises(ScenarioError) as caught:
        swarp.make(cls, device="cpu")
    assert_points_at_the_mark(caught.value, cls)


def test_intrinsics_refuse_to_run_in_python():
    with pytest.raises(RuntimeError, match="only in device code"):
        argmin(k for k in range(3))
