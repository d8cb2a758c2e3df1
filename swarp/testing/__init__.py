"""Checks for scenarios, yours and ours."""

from swarp.testing.checks import CHECKS, check_scenario
from swarp.testing.compare import gradient_errors, oracle_mismatch

__all__ = ["CHECKS", "check_scenario", "gradient_errors", "oracle_mismatch"]
