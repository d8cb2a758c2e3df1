"""Write gallery.gif beside this file: each built-in scenario, solved by its expert."""

import argparse
import itertools
from pathlib import Path

import numpy as np

import swarp
from swarp.render import Renderer, VideoWriter, palette, raster

ROWS = (
    {
        "navigation": "each to its own goal",
        "giveway": "cross a one-lane junction",
        "caging": "ring a disc that flees",
        "shepherding": "pen the sheep",
        "pusht": "push the T onto its outline",
        "transport": "push a heavy package",
    },
    {
        "quadrotor": "fly to a goal and hover, in three dimensions",
        "formation": "hold a polygon",
        "flocking": "move as one",
        "discovery": "reach each target in pairs",
        "sampling": "consume a hidden field",
    },
    {
        "balance": "carry the ball up",
        "joint_passage": "take the bar through",
        "tag": "catch the evaders",
        "speaker_listener": "say where to go",
        "maze": "find the way, on a new map in each env",
    },
)
FPS = 20
REST = 15  # frames on a solved episode


def episodes(name: str, size: int, length: int) -> list[tuple[np.ndarray, bool]]:
    """`length` frames of whole episodes in real time, each with whether it is solved."""
    mosaic = 4 * (name == "maze")
    env = swarp.make(name, n_envs=mosaic or 1, device="cpu", seed=0)
    renderer, policy = Renderer(env, size, ["trails"]), swarp.expert(env)
    pace, reel = env.runtime.steps_per_second / FPS, []
    while True:
        obs, shots = env.reset(), []
        for step in itertools.count():
            if step >= len(shots) * pace:
                shots.append((renderer.frame(0, mosaic), False))
            obs, _, terminated, truncated, info = renderer.step(policy(obs))
            if terminated[0] or truncated[0]:
                break
        shots += [(renderer.frame(0, mosaic), bool(info["success"][0]))] * REST
        if len(reel) + len(shots) > length:
            if not reel:
                raise SystemExit(f"{name}'s episode takes {len(shots)} frames: raise --frames")
            return reel + reel[-1:] * (length - len(reel))
        reel += shots


def captioned(frame: np.ndarray, name: str, aim: str, solved: bool) -> np.ndarray:
    strip = raster.pygame.Surface((frame.shape[1], 42), depth=32)
    strip.fill(palette.NAMED["page"])
    raster.text(strip, (5, 16), name, 24, palette.NAMED["ink"], "midleft")
    raster.text(strip, (5, 34), aim, 20, palette.NAMED["wall"], "midleft")
    if solved:
        raster.text(strip, (strip.width - 5, 16), "solved", 22, palette.NAMED["goal"], "midright")
    return np.vstack([raster.pixels(strip), frame])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--path", type=Path, default=Path(__file__).with_name("gallery.gif"))
    parser.add_argument("--size", type=int, default=220, help="a tile's height in pixels")
    parser.add_argument("--frames", type=int, default=200)
    args = parser.parse_args()
    with VideoWriter(args.path, FPS) as video:
        reels = {name: episodes(name, args.size, args.frames) for row in ROWS for name in row}
        for k in range(args.frames):
            tiles = [
                [captioned(reels[n][k][0], n, aim, reels[n][k][1]) for n, aim in row.items()]
                for row in ROWS
            ]
            video.write(np.vstack([np.hstack(row) for row in tiles]))
    print(f"{args.path}: {args.path.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
