"""The rewards of the SPD paper's nine tasks, in plain floats.

dm_control's own look up names and build arrays at every frame, which costs more than the physics.
Each function here takes a copy's model and data, and the tests hold it to dm_control's reward.
"""

from collections.abc import Callable
from functools import partial
from math import exp, hypot, log, sqrt

from mujoco import MjData, MjModel

from unswayed.envs.control.lean import Reward

BELL_SCALE = sqrt(-2 * log(0.1))


def _bell(margins: float) -> float:
    """Falls from 1 to a tenth at one margin from the goal."""
    return exp(-0.5 * (margins * BELL_SCALE) ** 2)


def _pace(speed: float, goal: float) -> float:
    """Rises from 0 at rest to 1 at the goal's speed."""
    return min(max(1 - (goal - speed) / goal, 0.0), 1.0)


def _thrift(control: float) -> float:
    return max(1 - control**2, 0.0)


def _walker(goal: float, model: MjModel, data: MjData) -> Reward:
    torso, velocity = data.body("torso"), data.sensor("torso_subtreelinvel").data
    position, axes = torso.xpos, torso.xmat

    def reward() -> float:
        standing = (3 * _bell(max(1.2 - position.item(2), 0) / 0.6) + (1 + axes.item(8)) / 2) / 4
        return standing * (5 * _pace(velocity.item(0), goal) + 1) / 6 if goal else standing

    return reward


def _cheetah(model: MjModel, data: MjData) -> Reward:
    velocity = data.sensor("torso_subtreelinvel").data
    return lambda: _pace(velocity.item(0), 10)


def _hopper(hops: bool, model: MjModel, data: MjData) -> Reward:
    torso, foot = data.body("torso").xipos, data.body("foot").xipos
    velocity, controls = data.sensor("torso_subtreelinvel").data, data.ctrl

    def reward() -> float:
        if not 0.6 <= torso.item(2) - foot.item(2) <= 2:
            return 0.0
        if hops:
            return _pace(velocity.item(0), 2)
        return (sum(map(_thrift, controls.tolist())) / len(controls) + 4) / 5

    return reward


def _cartpole(model: MjModel, data: MjData) -> Reward:
    axes, qpos, qvel, controls = data.body("pole_1").xmat, data.qpos, data.qvel, data.ctrl

    def reward() -> float:
        upright, gentle = (axes.item(8) + 1) / 2, (4 + _thrift(controls.item(0))) / 5
        slow, centred = (1 + _bell(qvel.item(1) / 5)) / 2, (1 + _bell(qpos.item(0) / 2)) / 2
        return upright * gentle * slow * centred

    return reward


def _finger(model: MjModel, data: MjData) -> Reward:
    spin = data.sensor("hinge_velocity").data
    return lambda: float(spin.item(0) <= -15)


def _reacher(model: MjModel, data: MjData) -> Reward:
    target, finger = data.geom("target").xpos, data.geom("finger").xpos
    target_size, finger_size = model.geom("target").size, model.geom("finger").size

    def reward() -> float:
        apart = hypot(target.item(0) - finger.item(0), target.item(1) - finger.item(1))
        return float(apart <= target_size.item(0) + finger_size.item(0))

    return reward


QUICK_REWARDS: dict[str, Callable[[MjModel, MjData], Reward]] = {
    "walker-stand": partial(_walker, 0),
    "walker-walk": partial(_walker, 1),
    "walker-run": partial(_walker, 8),
    "cheetah-run": _cheetah,
    "hopper-stand": partial(_hopper, False),
    "hopper-hop": partial(_hopper, True),
    "cartpole-swingup": _cartpole,
    "finger-spin": _finger,
    "reacher-easy": _reacher,
}
