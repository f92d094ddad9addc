"""A new family of envs takes one file and one registration. This file is such a one."""

import json

import numpy as np
import pytest
from gymnasium import spaces

import unswayed
from unswayed.cli import main
from unswayed.envs.families import FAMILIES
from unswayed.envs.family import Family
from unswayed.envs.protocol import Envs
from unswayed.settings.section import Section

WAGES = {"day": 1, "night": 2, "fog": 3}


class Lamps(Envs):
    """Each step pays its scenery's wage."""

    def __init__(self, count, wage, length):
        frames = spaces.Box(0, 255, (3, 24, 24), np.uint8)
        super().__init__(count, frames, spaces.Box(-1, 1, (1,)))
        self.wage, self.length, self.times = wage, length, np.zeros(count, int)

    def reset(self, *, seed=None, options=None):
        self.times[list(self.to_reset(seed, options))] = 0
        return self.observation_space.sample(), {}

    def step(self, actions):
        self.times += 1
        over, reward = self.times == self.length, np.full(self.num_envs, self.wage)
        info = {"summary": [{"lamps": 7} if ended else None for ended in over]}
        return self.observation_space.sample(), reward, over, over & False, info


class LampSettings(Section):
    length: int = 5


class LampFamily(Family):
    name, Options = "lamps", LampSettings

    def open(self, scenery, count, device, training):
        return Lamps(count, WAGES[scenery], self.options.length)

    def sceneries(self):
        return list(WAGES)


@pytest.fixture(autouse=True)
def registered(monkeypatch, tmp_path):
    monkeypatch.setitem(FAMILIES, "lamps", LampFamily)
    monkeypatch.chdir(tmp_path)


def test_every_command_works_on_it(tmp_path, capsys):
    flags = ["--env", "lamps/hall", "--env-options", "length", "4", "--device", "cpu"]
    flags += ["--frames", "12", "--warmup-steps", "10", "--eval-episodes", "2", "--method", "none"]
    run = "runs/lamps-hall-none-quick-seed0"
    for command in (["doctor", *flags], ["preview", *flags], ["train", *flags]):
        assert main(command) == 0
    assert main(["report", run, "--agents", "0"]) == 0
    capsys.readouterr()
    assert main(["eval", run, "--scenery", "fog", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["condition"], result["exposure"], result["returns"]) == (
        "fog",
        "unseen",
        [12, 12],
    )
    history = unswayed.Agent.load(run, device="cpu").history
    assert {row["condition"]: row["return"] for row in history["eval"]} == {
        name: 4 * wage for name, wage in WAGES.items()
    }
    assert history["train"][-1]["lamps"] == 7


def test_make_opens_it():
    env = unswayed.make("lamps/hall", scenery="night", frame_stack=2)
    assert env.reset(seed=0)[0].shape == (6, 24, 24)
    assert env.step(np.zeros(1))[1] == 2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"env_options": {"lenght": 3}}, "Did you mean env_options.length"),
        ({"background": "photos"}, "lamps/hall takes no background"),
    ],
)
def test_its_settings_are_checked(settings, cause):
    with pytest.raises(unswayed.UnswayedError, match=cause):
        unswayed.Agent("lamps/hall", **settings)
