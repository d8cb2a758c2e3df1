import base64
import json
import os
import re
import runpy
import sys
import time
import tracemalloc
from pathlib import Path

import imageio.v2 as imageio
import imageio_ffmpeg
import numpy as np
import pytest

import swarp
from swarp.benchmark import rendering
from swarp.cli import main
from swarp.render import VideoWriter, frames, record, recording, show

FORMATS = ["gif", "mp4", "webm"]


def read(path):
    stream = imageio_ffmpeg.read_frames(str(path), output_params=["-fps_mode", "passthrough"])
    about = next(stream)
    shape = (*about["size"][::-1], 3)
    return [np.frombuffer(frame, np.uint8).reshape(shape) for frame in stream], about


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_video_holds_the_frames_in_real_time(suffix, started, tmp_path):
    env, path = started("giveway"), tmp_path / f"-a b:c%d.{suffix}"
    path.write_text("old")
    assert record(env, path, steps=19, seed=3, size=101) == path
    assert list(tmp_path.iterdir()) == [path]
    decoded, about = read(path)
    expected = np.array(list(frames(env, steps=19, seed=3, size=101)), float)
    assert len(decoded) == 20
    assert about["duration"] == pytest.approx(1.0, abs=0.06)
    errors = abs(np.array(decoded)[[0, -1], None, :101, :101] - expected[[0, -1]]).mean((2, 3, 4))
    assert errors.diagonal().max() < 4
    assert errors.argmin(1).tolist() == [0, 1]


def test_a_fast_gif_keeps_its_length(started, tmp_path):
    decoded, about = read(record(started(), tmp_path / "a.gif", steps=39, fps=100, size=64))
    assert (len(decoded), about["duration"]) == (20, 0.4)


def test_frames_end_with_the_episode_or_go_on_through_resets(started):
    env = started(n_envs=2, max_steps=3)
    assert len(list(frames(env, size=64))) == 4
    assert len(list(frames(env, steps=7, seed=0, size=64))) == 8
    assert env.state.episode.tolist() == [2, 2]


@pytest.mark.parametrize(
    ("path", "options", "error", "message"),
    [
        ("a.avi", {}, ValueError, r"\.gif, \.mp4, \.webm"),
        ("missing/a.gif", {}, FileNotFoundError, "no folder"),
        ("folder.mp4", {}, FileExistsError, "not a file"),
        ("a.gif", {"fps": 0}, ValueError, "fps"),
        ("a.gif", {"steps": -1}, ValueError, "steps"),
        ("a.gif", {"most_frames": 0}, ValueError, "most_frames"),
        ("a.gif", {"overlays": "hub"}, ValueError, "Did you mean 'hud'"),
    ],
)
def test_bad_input_is_refused_before_the_rollout(path, options, error, message, started, tmp_path):
    (tmp_path / "folder.mp4").mkdir()
    env = started()
    with pytest.raises(error, match=message):
        record(env, tmp_path / path, pytest.fail, **options)
    assert env.state.episode == 0
    assert [each.name for each in tmp_path.iterdir()] == ["folder.mp4"]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("mishap", ["interrupt", "encoder dies", "other shape", "no frames"])
def test_a_failed_export_leaves_the_old_file_and_nothing_else(suffix, mishap, tmp_path):
    path, frame = tmp_path / f"a.{suffix}", np.zeros((64, 64, 3), np.uint8)
    path.write_text("mine")

    def export():
        with VideoWriter(path) as video:
            if mishap == "no frames":
                return
            video.write(frame)
            if mishap == "interrupt":
                raise KeyboardInterrupt
            if mishap == "encoder dies":
                video._encoder.kill()
            video.write(frame[1:] if mishap == "other shape" else frame)

    error = {"interrupt": KeyboardInterrupt, "encoder dies": OSError}.get(mishap, ValueError)
    with pytest.raises(error):
        export()
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "mine"


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_export_holds_no_frames(suffix, started, tmp_path):
    env, still = started(), lambda obs: obs[..., :2] * 0
    tracemalloc.start()
    try:
        record(env, tmp_path / f"a.{suffix}", still, steps=60, size=256)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 10 * 256 * 256 * 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_ffmpeg_holds_no_frames_of_a_gif(tmp_path, monkeypatch):
    peaks, finish = [], VideoWriter._finish

    def watched(self, process):
        process.stdin.close()
        process.stdin, peak, status = None, 0, Path(f"/proc/{process.pid}/status")
        while process.poll() is None:
            peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status.read_text()))])
            time.sleep(0.002)
        peaks.append(1024 * peak)
        finish(self, process)

    monkeypatch.setattr(VideoWriter, "_finish", watched)
    most = []
    for count in (100, 500):
        with VideoWriter(tmp_path / "a.gif") as video:
            for k in range(count):
                video.write(np.full((300, 300, 3), k % 256, np.uint8))
        most.append(max(peaks))
    assert most[0] > 0
    assert most[1] - most[0] < 0.5 * 400 * 300 * 300 * 3  # half of the extra frames


def test_a_notebook_gets_an_inline_video(started, tmp_path):
    html = show(started(), steps=4, size=64)._repr_html_()
    (tmp_path / "a.mp4").write_bytes(base64.b64decode(re.search('base64,(.*?)"', html)[1]))
    assert len(read(tmp_path / "a.mp4")[0]) == 5


def test_the_demo_says_where_its_video_is_and_replaces_nothing(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    demo = ["demo", "giveway", "--envs", "2", "--options", "max_steps=2"]
    Path("giveway.gif").write_text("mine")
    main([*demo, "--no-video"])
    main(demo)
    assert re.findall("video: (.*)", capsys.readouterr().out) == [str(tmp_path / "giveway-2.gif")]
    assert imageio.imread("giveway-2.gif").shape[:2] == (480, 480)

    def interrupt(*args, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(recording, "frames", interrupt)
    with pytest.raises(SystemExit):
        main(demo)
    assert sorted(os.listdir()) == ["giveway-2.gif", "giveway.gif"]
    assert Path("giveway.gif").read_text() == "mine"


def test_view_saves_a_video(tmp_path):
    options = ["--mosaic", "--size", "80", "--random", "--options", "max_steps=2"]
    main(["view", "navigation", "--save", str(tmp_path / "a.webm"), *options])
    assert read(tmp_path / "a.webm")[1]["size"] == (160, 80)


def test_the_benchmark_reports_each_scenario(capsys):
    rendering.main(["--scenario", "giveway", "navigation", "--seconds", "0", "--json"])
    rates = json.loads(capsys.readouterr().out)["frames_per_s"]
    assert list(rates) == ["giveway", "navigation"]
    assert min(rates.values()) > 0


def test_the_gallery_has_every_built_in_scenario_in_under_3_mb():
    docs = Path(__file__).parents[2] / "docs"
    shown = {name for row in runpy.run_path(docs / "make_gallery.py")["ROWS"] for name in row}
    assert shown == set(swarp.registry.BUILT_IN)
    assert (docs / "gallery.gif").stat().st_size < 3e6
