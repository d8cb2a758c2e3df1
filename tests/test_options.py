import dataclasses
import inspect
import pickle
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pytest

from swarp import Integrator, bounded
from swarp._core.options import Options


class Record(Options):
    count: int = bounded(2, least=1, most=5)
    rate: float = bounded(0.5, above=0.0)
    limit: float | None = bounded(None, least=0.0)
    size: float | tuple[float, float] = bounded(1.0, above=0.0)
    names: Sequence[str] = ()
    level: Literal[1, 2] = 1
    integrator: Integrator = Integrator.EULER

    def check(self):
        if self.limit is not None and self.limit < self.rate:
            raise ValueError("limit is under rate")


@pytest.mark.parametrize(
    ("name", "given", "kept"),
    [
        ("count", np.int8(5), 5),
        ("rate", 2, 2.0),
        ("rate", np.float32(0.25), 0.25),
        ("limit", None, None),
        ("size", [1, 2], (1.0, 2.0)),
        ("size", np.array([1.0, 2.0]), (1.0, 2.0)),
        ("names", ["a"], ("a",)),
        ("level", 2.0, 2),
        ("integrator", "rk4", Integrator.RK4),
    ],
)
def test_a_value_takes_its_annotations_type(name, given, kept):
    assert repr(getattr(Record(**{name: given}), name)) == repr(kept)


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("count", 0, ValueError, "be at least 1"),
        ("count", 6, ValueError, "be at most 5"),
        ("count", 2.0, TypeError, "be int"),
        ("count", True, TypeError, "be int"),
        ("rate", 0.0, ValueError, "be above 0"),
        ("rate", None, TypeError, "be float"),
        ("rate", float("nan"), ValueError, "be finite"),
        ("rate", 10**400, ValueError, "be finite"),
        ("size", float("inf"), ValueError, "be finite"),
        ("size", (1.0, -1.0), ValueError, "be above 0"),
        ("size", (1.0, 1.0, 1.0), ValueError, "have 2 entries"),
        ("names", "ab", TypeError, "be a sequence"),
        ("level", 3, ValueError, "be one of 1, 2"),
        ("integrator", "rk5", ValueError, "be one of 'euler', 'rk4'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_value_names_its_option(name, value, error, message):
    with pytest.raises(error, match=f"{name} must {message}"):
        Record(**{name: value})


def test_a_record_is_a_frozen_value():
    record = Record(count=3)
    assert {record, pickle.loads(pickle.dumps(record)), Record().replace(count=3)} == {record}
    assert record != Record()
    with pytest.raises(dataclasses.FrozenInstanceError):
        record.count = 4


def test_replace_checks_again():
    with pytest.raises(ValueError, match="limit is under rate"):
        Record(limit=1.0).replace(rate=2.0)


def test_a_new_default_keeps_the_type_and_range():
    class Child(Record):
        count = 4
        rate: float = 2.0

    assert (Child().count, Child().rate, Record().count) == (4, 2.0, 2)
    for bad in ({"count": 6}, {"rate": 0.0}):
        with pytest.raises(ValueError, match="must be"):
            Child(**bad)


def test_an_option_without_a_default_is_required():
    class Needy(Options):
        mass: float

    with pytest.raises(TypeError, match="Needy needs the option 'mass'"):
        Needy()


def test_help_shows_the_options_and_their_defaults():
    class Pair(Options):
        mass: float
        count: int = bounded(2, least=1)

    assert str(inspect.signature(Pair)) == "(*, mass, count=2)"
