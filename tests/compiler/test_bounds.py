"""The intervals that prove indices in range hold every value that Python can give."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from swarp._compiler import bounds
from swarp._compiler.operators import OPERATORS

PYTHONS = dict(OPERATORS.values())
numbers = st.integers(-6, 6) | st.integers(bounds.LOWEST, bounds.HIGHEST)
inside = st.lists(numbers, min_size=3, max_size=3).map(sorted)  # the least, a value, the greatest
ends = operator.itemgetter(0, 2)
quick = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@quick
@given(st.sampled_from(["+", "-", "*", "//", "%", "&", "|", "^"]), inside, inside)
def test_a_result_is_within_its_bounds(symbol, a, b):
    found = bounds.of_operation(symbol, ends(a), ends(b))
    if found != bounds.UNKNOWN:
        assert bounds.holds(found, PYTHONS[symbol](a[1], b[1]))


@quick
@given(st.sampled_from(list(bounds.NEGATED)), inside, inside)
def test_a_comparison_narrows_and_decides_only_what_it_may(symbol, a, b):
    outcome = PYTHONS[symbol](a[1], b[1])
    assert bounds.decide(symbol, ends(a), ends(b)) in (None, outcome)
    relation = symbol if outcome else bounds.NEGATED[symbol]
    assert bounds.holds(bounds.given(relation, ends(a), ends(b)), a[1])
    assert bounds.holds(bounds.given(bounds.MIRRORED[relation], ends(b), ends(a)), b[1])
