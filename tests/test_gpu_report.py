"""`benchmarks/gpu_report.py` keeps what a part has printed, however that part ends."""

import runpy
from pathlib import Path

import pytest

REPORT = Path(__file__).parent.parent / "benchmarks" / "gpu_report.py"

STUBBORN = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); print('so far')"


@pytest.mark.parametrize(
    ("program", "succeeded", "ending"),
    [
        ("print('so far')", True, "so far\n"),
        ("print('so far'); raise SystemExit('broken')", False, "broken\n"),
        (f"{STUBBORN}; time.sleep(600)", False, "stopped after 2 s"),
    ],
)
def test_a_parts_output_is_kept(program, succeeded, ending):
    run = runpy.run_path(str(REPORT))["run"]
    run.__globals__["GRACE"] = 0.1
    outcome, text = run(["-c", program], 2 if "sleep" in program else 60)
    assert outcome == succeeded
    assert text.startswith("so far\n")
    assert text.endswith(ending)
