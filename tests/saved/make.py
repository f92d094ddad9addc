"""Saves small runs with the installed unswayed, into a new folder: make.py FOLDER [NAME...]"""

import shutil
import sys
from pathlib import Path

import numpy as np

from unswayed import Agent
from unswayed.cli import main

COMMON = "--device cpu --threads 1 --eval-episodes 1 --eval-steps 10"
NARROW = "--encoder.channels 4 --encoder.latent-size 8 --batch-size 8"
SMALL = f"{NARROW} --frame-size 14 --encoder.strides 2 2 --log-every 12 --eval-every 24"
PROCGEN = (
    f"--env procgen/coinrun --frames 12 --num-envs 2 --ppo.rollout-steps 4 --log-every 4 {NARROW}"
)
COMMANDS = {
    "sac": f"--frames 36 --warmup-steps 16 --sac.hidden-size 8 --spd.hidden-size 8 {SMALL}",
    "td3": f"--learner td3 --method drq --frames 36 --warmup-steps 16 --td3.hidden-size 8 {SMALL}",
    "ppo": "--learner ppo --method ucb-drac --frames 44 --num-envs 2 --ppo.rollout-steps 8 "
    f"--ppo.hidden-sizes 8 {SMALL}",
    "procgen": PROCGEN,
    "readings": "--env arm:Arm --frames 36 --warmup-steps 16 --sac.hidden-size 8 "
    f"--spd.hidden-size 8 {SMALL}",
    "paper": "--preset paper --env dmc/walker-walk --frames 48 --warmup-steps 16 "
    f"--replay-size 100 --sac.hidden-size 8 --spd.hidden-size 8 {SMALL}",
    "paper-procgen": f"--preset paper {PROCGEN}",
    "teacher": "--preset teacher --env dmc/finger-spin --frames 160 --warmup-steps 32 "
    "--state-sac.hidden-size 8 --state-sac.atoms 8 --batch-size 8 --log-every 32",
    "student": "--teacher state --env dmc/finger-spin --frames 160 --warmup-steps 32 "
    f"--dagger.teacher-frames 64 --dagger.hidden-size 8 {SMALL}",
    "clone": f"--data recordings --frames 48 --dagger.hidden-size 8 {SMALL}",
    "demos": "--env arm:Arm --demos recordings --frames 36 --imitation.clone-updates 4 "
    f"--td3.hidden-size 8 {SMALL}",
}


def fixed_inputs(spec):
    """Eight observations as the env gives them. Frames are coarse, so that they compress."""
    rng, inputs = np.random.default_rng(0), {}
    for name in spec.cameras:
        side = max(spec.inputs[name].shape)
        blocks = rng.integers(0, 256, (8, spec.frame_stack, 4, 4, 3), np.uint8)
        inputs[name] = blocks.repeat(side // 4, 2).repeat(side // 4, 3)
    for name, length in spec.vectors.items():
        inputs[name] = rng.uniform(0, 1, (8, length)).astype(np.float32)
    return inputs


if __name__ == "__main__":
    for name in sys.argv[2:] or COMMANDS:
        folder, command = Path(sys.argv[1], name), f"train {COMMANDS[name]} {COMMON}"
        assert main([*command.split(), "--out", str(folder)]) == 0
        agent = Agent.load(folder, device="cpu")
        inputs = fixed_inputs(agent.spec)
        outputs = {"actions": agent.predict(inputs)[0], "latents": agent.encode(inputs)}
        np.savez_compressed(folder / "recorded.npz", **inputs, **outputs)
        (folder / "command.txt").write_text(command + "\n")
        (folder / ".lock").unlink(missing_ok=True)
        shutil.rmtree(folder / "teacher", ignore_errors=True)  # The checkpoint holds it too.
