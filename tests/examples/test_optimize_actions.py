import runpy
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "optimize_actions.py"


@pytest.mark.slow
def test_the_box_reaches_its_pose():
    main = runpy.run_path(str(EXAMPLE))["main"]
    before, after = main(iterations=1), main()
    assert before[:2].norm() > 0.1
    assert before[2].abs() > 0.3
    assert after[:2].norm() < 0.01
    assert after[2].abs() < 0.02
