"""Checks for scenarios, yours and ours."""

from swarp.testing.checks import CHECKS, check_scenario
from swarp.testing.compare import gradient_errors, oracle_mismatch
from swarp.testing.soaking import soak

__all__ = ["CHECKS", "check_scenario", "gradient_errors", "oracle_mismatch", "soak"]
