import pytest
from twins import Beacon, started

import swarp
from swarp import Environment, make_scenario, register_scenario, registry
from swarp.scenarios import SCENARIOS
from swarp.scenarios.navigation import Navigation


@pytest.fixture(autouse=True)
def _private_registry(monkeypatch):
    entries = dict(registry._entries())
    monkeypatch.setattr(registry, "_entries", lambda: entries)


class Variant(Navigation):
    n_agents = 2


def test_an_unknown_scenario_names_the_nearest():
    with pytest.raises(ValueError, match=r"unknown scenario 'give_way'\. Did you mean 'giveway'"):
        swarp.make("give_way")


@pytest.mark.parametrize("value", [None, 3, dict])
def test_only_scenarios_are_made_or_registered(value):
    with pytest.raises(TypeError, match="Scenario subclass"):
        swarp.make(value)
    with pytest.raises(TypeError, match="Scenario subclass"):
        register_scenario("bad", value)


def test_a_name_a_class_and_an_instance_make_the_same_scenario():
    scenario = make_scenario("navigation", margin=0.2)
    assert SCENARIOS["navigation"] is type(scenario) is Navigation
    assert swarp.make(Navigation, margin=0.2, backend="torch").scenario == scenario
    assert Environment(scenario, backend="torch").scenario == scenario
    assert swarp.make(scenario, dt=0.1, backend="torch").scenario == scenario.replace(dt=0.1)
    with pytest.raises(TypeError, match=r"swarp\.make takes names"):
        Environment("navigation")


@pytest.mark.xdist_group("navigation")
def test_a_registered_scenario_is_made_by_name_with_its_expert():
    register_scenario("beacon", "twins:Beacon", expert=lambda env: lambda obs: obs[..., 2:])
    env = started("beacon")
    assert SCENARIOS["beacon"] is type(env.scenario) is Beacon
    assert swarp.expert(env)(env.observe()).shape == (5, 2, 2)


def test_a_name_is_taken_once_but_may_be_registered_again():
    register_scenario("variant", Variant)
    register_scenario("variant", Variant)
    with pytest.raises(ValueError, match=r"'navigation' is already swarp\.scenarios"):
        register_scenario("navigation", Variant)
    assert (SCENARIOS["variant"], SCENARIOS["navigation"]) == (Variant, Navigation)


def test_a_lazy_entry_is_imported_only_when_it_is_used():
    register_scenario("later", "no_such_module:Task")
    assert "later" in list(SCENARIOS)
    assert make_scenario("navigation").n_agents == 4
    with pytest.raises(ImportError, match="no_such_module"):
        swarp.make("later")


def test_a_subclass_inherits_the_expert_and_not_the_oracle():
    assert registry.companion(Variant(), "expert") is registry.companion(Navigation(), "expert")
    with pytest.raises(ValueError, match="Variant has no oracle"):
        swarp.make(Variant, backend="torch")
    with pytest.raises(ValueError, match="Beacon has no expert"):
        registry.companion(Beacon(), "expert")
