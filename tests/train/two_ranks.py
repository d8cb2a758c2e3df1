"""Run under torchrun: trains, and saves what each rank then holds."""

import os
import sys
from pathlib import Path

import torch

from swarp.train import Config, train
from swarp.train.trainer import Trainer

folder, iterate = Path(sys.argv[1]), Trainer.iterate
config = Config.load(folder / "given.json")


def spy(trainer):
    row = iterate(trainer)
    held = {
        "learner": trainer.learners["agents"].state_dict(),
        "envs": trainer.env.state.env_index,
        "noise": trainer.rollout.parts["agents"].noise,
        "reward": trainer.rollout.parts["agents"].rewards.mean(),
        "row": row,
    }
    torch.save(held, folder / f"rank{trainer.ranks.rank}.pt")
    return row


Trainer.iterate = spy
torch.distributed.init_process_group("gloo")
train(config.replace(max_env_steps=128), folder / "resumed")
train(config, folder / "resumed", resume=True)
train(config, folder / "run")
try:
    train(config, folder / "run")
except FileExistsError:
    (folder / f"refused{os.environ['RANK']}").touch()
torch.distributed.destroy_process_group()
