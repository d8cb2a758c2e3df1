"""Streams frames through ffmpeg into a video file."""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Self

import imageio_ffmpeg  # type: ignore[import-untyped]
import numpy as np

from swarp._core.options import check_range, coerce

_EVEN = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2:color=white -pix_fmt yuv420p"
_ENCODERS = {
    # A GIF's palette depends on all its frames, so they first go to disk without loss.
    ".gif": "-c:v qtrle frames.mov",
    ".mp4": f"{_EVEN} -c:v libx264 -preset veryfast -crf 20 -movflags +faststart video.mp4",
    ".webm": f"{_EVEN} -c:v libvpx-vp9 -deadline realtime -cpu-used 6 -crf 28 -b:v 0 video.webm",
}
GIF_FPS = 50  # browsers slow down anything faster


class VideoWriter:
    """Writes a GIF, MP4 or WebM in constant memory: `with VideoWriter(path) as video: ...`.

    The work is done in a hidden folder beside `path`. Only a finished video replaces that file.
    """

    def __init__(self, path: str | os.PathLike[str], fps: float = 20.0) -> None:
        self.path, self.fps = Path(path).expanduser().resolve(), coerce("fps", fps, float)
        self._suffix = Path(path).suffix.lower()
        check_range("fps", self.fps, least=0.1, most=1000)
        if self._suffix not in _ENCODERS:
            raise ValueError(f"a video's name ends in {', '.join(_ENCODERS)}: got {str(path)!r}")
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"cannot write {path}: there is no folder {self.path.parent}")
        if self.path.exists() and not self.path.is_file():
            raise FileExistsError(f"cannot write {path}: it exists and is not a file")
        if not all(os.access(p, os.W_OK) for p in (self.path.parent, self.path) if p.exists()):
            raise PermissionError(f"cannot write {path}: permission denied")
        self._ffmpeg = imageio_ffmpeg.get_ffmpeg_exe()
        self._cleanup = contextlib.ExitStack()
        self._folder: Path | None = None
        self._encoder: subprocess.Popen[bytes] | None = None
        self._shape: tuple[int, ...] = ()

    def __enter__(self) -> Self:
        folder = tempfile.TemporaryDirectory(prefix=".swarp-", dir=self.path.parent)
        self._folder = Path(self._cleanup.enter_context(folder))
        return self

    def _start(self, arguments: str) -> subprocess.Popen[bytes]:
        assert self._folder
        command = [self._ffmpeg, "-v", "error", *arguments.split()]
        with (self._folder / "log").open("wb") as log:
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log, cwd=self._folder)
        self._cleanup.callback(process.communicate)
        self._cleanup.callback(process.kill)
        return process

    def _finish(self, process: subprocess.Popen[bytes]) -> None:
        assert self._folder
        process.communicate()
        if process.returncode:
            log = (self._folder / "log").read_text(errors="replace").strip()
            raise OSError(f"ffmpeg failed on {self.path} with status {process.returncode}. {log}")

    def write(self, frame: Any) -> None:
        """Add an `[H, W, 3]` uint8 frame. All frames must have the same shape."""
        if not self._folder:
            raise RuntimeError("write frames inside `with VideoWriter(path) as video:`")
        frame = np.ascontiguousarray(frame)
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
            raise ValueError(f"a frame is [H, W, 3] uint8, got {list(frame.shape)} {frame.dtype}")
        if not self._encoder:
            height, width, _ = self._shape = frame.shape
            source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {self.fps:g} -i -"
            self._encoder = self._start(f"{source} {_ENCODERS[self._suffix]}")
        if frame.shape != self._shape:
            raise ValueError(f"the frames are {list(self._shape)}, got {list(frame.shape)}")
        assert self._encoder.stdin
        try:
            self._encoder.stdin.write(frame.data)
        except BrokenPipeError:
            self._finish(self._encoder)
            raise

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        try:
            if not failure:
                self._publish()
        finally:
            self._cleanup.close()
            self._folder = self._encoder = None

    def _publish(self) -> None:
        if not (self._encoder and self._folder):
            raise ValueError(f"no frame was written to {self.path}")
        self._finish(self._encoder)
        if self._suffix == ".gif":
            pace = f"fps={GIF_FPS}" if self.fps > GIF_FPS else "null"
            paint = f"[0]{pace}[v];[v][1]paletteuse=dither=none:diff_mode=rectangle"
            self._finish(self._start("-i frames.mov -vf palettegen -update 1 palette.png"))
            self._finish(self._start(f"-i frames.mov -i palette.png -lavfi {paint} video.gif"))
        (self._folder / f"video{self._suffix}").replace(self.path)
