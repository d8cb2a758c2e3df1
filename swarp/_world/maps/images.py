"""Maps from images, and from the .yaml files of ROS's map server."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Literal

import numpy as np

from swarp._core.extras import needs
from swarp._core.options import Options, bounded
from swarp._world.maps.grid import Array

with needs("maps"):
    import yaml
    from PIL import Image

MAX_PIXELS = 2**26
MAX_YAML_BYTES = 2**16


class Description(Options):
    """The keys of a ROS map's .yaml that say which pixels are free, and how large they are."""

    image: str
    resolution: float = bounded(above=0.0)
    negate: Literal[0, 1] = 0
    free_thresh: float = bounded(0.196, least=0.0, most=1.0)
    mode: Literal["trinary", "scale", "raw"] = "trinary"


def _pixels(path: Path) -> tuple[Array, Array]:
    """Each pixel's brightness and opacity, from 0 to 1. Brightness is the mean of the colours."""
    with path.open("rb") as file:
        try:
            image = Image.open(file)
            if math.prod(image.size) > MAX_PIXELS:
                raise ValueError(f"it has over {MAX_PIXELS:,} pixels")
            if image.mode.startswith("I"):  # 16 bits, which Pillow would clip to 8
                return np.asarray(image, np.float32) / 65535, np.ones(())
            channels = np.asarray(image.convert("RGBA"))
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise ValueError(f"{path}: cannot read the image: {error}") from None
    return channels[..., :3].mean(2, np.float32) / 255, channels[..., 3] / np.float32(255)


def read_image(path: Path) -> Array:
    """Bools that are true at a wall: any pixel that is not close to white, on a white page."""
    brightness, opacity = _pixels(path)
    blocked: Array = (1 - brightness) * opacity >= Description.free_thresh
    return blocked


def _description(path: Path) -> Description:
    if path.stat().st_size > MAX_YAML_BYTES:
        raise ValueError(f"it is over {MAX_YAML_BYTES // 2**10} KiB")
    # Every value is read as text, since PyYAML would not take `5e-2` for a number, as ROS does.
    entries = yaml.load(path.read_bytes(), yaml.BaseLoader)
    if not isinstance(entries, dict):
        raise ValueError("expected keys such as 'image' and 'resolution'")
    values = {}
    for key, text in entries.items():
        name = key.lower()
        if name in Description.hints:
            if not isinstance(text, str):
                raise ValueError(f"{name} must be a single value")
            values[name] = text if name == "image" else _value(text)
    return Description(**values)


def _value(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return {"false": 0, "true": 1}.get(text.lower(), text.lower())


def read_ros(path: Path) -> tuple[Array, float]:
    """Bools that are true where a ROS map is occupied or unknown, and a pixel's side in metres."""
    try:
        description = _description(path)
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise ValueError(f"{path}: this is no ROS map: {error}") from None
    brightness, opacity = _pixels(path.parent / Path(description.image).expanduser())
    if description.mode == "raw":
        occupancy = brightness * 255 / 100
    else:
        occupancy = brightness if description.negate else 1 - brightness
    return (occupancy >= description.free_thresh) | (opacity < 1), description.resolution
