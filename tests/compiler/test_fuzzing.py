"""Random programs give Python's values and gradients. `fuzzing.py` also runs longer series."""

import numpy as np
from fuzzing import fuzz, judge


def test_random_programs_mean_what_python_means(tmp_path):
    report = fuzz(range(60), tmp_path)
    assert not report.differences
    assert report.counts["compiled"] > 50
    assert report.counts["gradients"] > 300
    assert report.counts["errors"] > 0


def test_the_judge_sees_a_wrong_value_a_wrong_slope_and_a_wrong_check():
    def square(self, e):
        return self.x[e, self.n[e, 0]] ** 2

    def verdict(index=0, value=9.0, failed=False, slope=6.0):
        inputs = np.full(7, 3.0), np.array([index]), np.ones(7), np.ones(4)
        return judge(square, *inputs, np.array([value, 0, 0, 0]), failed, slope)

    assert verdict() == "gradients"
    assert verdict(index=9, failed=True) == "errors"
    assert verdict(value=9.000001).startswith("it gives")
    assert verdict(slope=6.01).startswith("its slope")
    assert verdict(failed=True).startswith("a check failed")
    assert verdict(index=9).startswith("no check failed")
