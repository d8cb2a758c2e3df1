import pytest

import swarp


@pytest.fixture
def started():
    def make(scenario="navigation", **options):
        env = swarp.make(scenario, **{"device": "cpu"} | options)
        env.reset()
        return env

    return make
