"""Frames, videos and a window. This package needs the `viz` extra."""

import os

from swarp._core.extras import needs

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

with needs("viz"):
    from swarp.render.canvas import Canvas
    from swarp.render.overlays import OVERLAYS
    from swarp.render.recording import Video, frames, record, show
    from swarp.render.renderer import Renderer
    from swarp.render.video import VideoWriter
    from swarp.render.viewer import Viewer

__all__ = [
    "OVERLAYS",
    "Canvas",
    "Renderer",
    "Video",
    "VideoWriter",
    "Viewer",
    "frames",
    "record",
    "show",
]
