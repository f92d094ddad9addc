"""An env in another interpreter is the same env, and is closed whatever happens to either side."""

import ast
import io
import json
import os
import pty
import shlex
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from time import sleep

import linked_envs
import numpy as np
import pytest
import torch
from awkward import Clock
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from probes import tiny_agent, tiny_settings

import unswayed
from unswayed import Agent, UnswayedError
from unswayed.cli import main
from unswayed.envs.own import boundary
from unswayed.envs.own.link import boot, codec, program
from unswayed.envs.own.link.env import LinkedEnv

FILE = linked_envs.__file__
IDLE = {"method": "none", "warmup_steps": 1000}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """This interpreter, with no unswayed."""
    folder = tmp_path_factory.mktemp("bare")
    (folder / "unswayed.py").write_text("raise ImportError")
    return shlex.join(["env", f"PYTHONPATH={folder}", sys.executable])


@pytest.fixture
def diary(tmp_path):
    return tmp_path / "diary"


def arm(diary=os.devnull, fate=None):
    return f"{FILE}:Arm(diary='{diary}', fate={fate})"


def like_ssh(folder, python, first=""):
    """A command that prints a banner, and has a shell read its arguments again."""
    script = folder / "far away"
    script.write_text(f'#!/bin/sh\n{first}\nprintf "Welcome\\n\\377"\nsh -c "$*"\n')
    script.chmod(0o755)
    return shlex.join([str(script), python])


def same(ours, theirs):
    if type(ours) is not type(theirs):
        return False
    if isinstance(ours, dict):
        return same(list(ours.items()), list(theirs.items()))
    if isinstance(ours, list | tuple):
        return len(ours) == len(theirs) and all(map(same, ours, theirs))
    if isinstance(ours, np.ndarray | np.generic):
        facts = [(each.dtype, each.shape, each.tobytes()) for each in (ours, theirs)]
        return facts[0] == facts[1]
    return repr(ours) == repr(theirs)


@pytest.fixture(scope="module")
def echo(python):
    with closing(LinkedEnv(python, f"{FILE}:Echo", {})) as env:
        yield env


DTYPES = (
    arrays.boolean_dtypes()
    | arrays.integer_dtypes()
    | arrays.unsigned_integer_dtypes()
    | arrays.floating_dtypes()
)
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=4))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | ARRAYS
    | ARRAYS.map(np.transpose) | ARRAYS.map(np.flip) | DTYPES.flatmap(arrays.from_dtype),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple)
    | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=8,
)  # fmt: skip


@settings(max_examples=80)
@given(VALUES)
def test_values_cross_unchanged(echo, value):
    assert same(echo.step(value)[0], value)


def test_spaces_large_frames_and_other_forms_of_numbers_cross(echo):
    assert echo.observation_space == linked_envs.Echo.observation_space
    assert list(echo.observation_space) == list(linked_envs.Echo.observation_space)
    assert echo.action_space == linked_envs.Echo.action_space
    frame = np.random.default_rng(0).integers(0, 256, (2, 480, 640, 3), np.uint8)[..., ::-1]
    seen, reward, *_ = echo.step(frame)
    assert same(seen, frame)
    assert seen.flags.writeable
    assert reward == 0.25
    tensor = torch.tensor([1.5], dtype=torch.bfloat16, requires_grad=True)
    assert same(echo.step([tensor, np.array([2], object)])[0], [np.float32([1.5]), [2]])


def framed(outline, payload=b""):
    text = outline if isinstance(outline, bytes) else json.dumps(outline).encode()
    return codec.HEADER.pack(codec.MAGIC, len(text), len(payload)) + text + payload


@pytest.mark.parametrize(
    "sent",
    [
        b"You have new mail in your box.",
        codec.HEADER.pack(codec.MAGIC, 2, 2**32 - 1),
        framed(["array", "|O8", [1]], bytes(16)),
        framed(["array", "<f4", [10**9]], bytes(16)),
        framed(["array", "<f4", [-1]], bytes(16)),
        framed(["dict", ["list"], 1]),
        framed(["eval", "1"]),
        framed(b"[" * 1_000_000),
    ],
    ids=range(8),
)
def test_what_is_no_message_is_refused(sent):
    with pytest.raises(codec.Garbled):
        codec.receive(io.BytesIO(sent))


def test_too_large_a_message_is_refused_before_it_is_copied():
    with pytest.raises(UnswayedError, match="512 MiB of arrays"):
        codec.encode(np.broadcast_to(np.uint8(0), (2**30,)))


def test_what_is_sent_has_the_syntax_of_the_oldest_python():
    for text in (Path(boot.__file__).read_text(), *program.modules().values()):
        ast.parse(text, feature_version=boot.OLDEST_PYTHON)


def test_an_agent_learns_the_same_as_with_the_env_here(python, diary):
    def learnt(**where):
        tests = {"test_env": f"{FILE}:Arm(gain=2)", "test_background": (), "eval_episodes": 2}
        run = {"num_envs": 2, "background": "simple", "method": "none"} | tests | where
        with tiny_agent(arm(diary), **run) as agent:
            agent.learn(48)
        last = agent.history["train"][-1]
        return agent.policy.weights(), (agent.history["eval"], last["takeovers"], last["success"])

    weights, results = learnt(env_python=python)
    assert diary.read_text().count("opened") == diary.read_text().count("closed") > 2
    expected_weights, expected = learnt()
    assert results == expected
    assert results[1] == 12
    assert all(torch.equal(weights[name], expected_weights[name]) for name in weights)


def test_an_env_with_no_camera_is_built_again_to_render(python):
    with closing(unswayed.make(f"{FILE}:Blind-v0", env_python=python, frame_stack=1)) as env:
        assert (env.render_mode, env.metadata["render_fps"]) == ("rgb_array", 7)
        assert env.unwrapped.spec.max_episode_steps == 3
        env.reset(seed=0)
        steps = [env.step(np.float32([0])) for _ in range(3)]
    assert [(frame.max(), cut) for frame, _, _, cut, _ in steps] == [(101, 0), (102, 0), (103, 1)]


def test_printing_reading_and_odd_info_do_no_harm_behind_a_shell(python, tmp_path, capfd):
    (tmp_path / "loud.py").write_text(f"print('at import')\n{Path(FILE).read_text()}")
    command = like_ssh(tmp_path, python)
    with closing(unswayed.make(f"{tmp_path}/loud.py:Noisy", env_python=command)) as env:
        env.reset(seed=0)
        infos = [env.step(np.float32([0]))[-1] for _ in range(2)]
    assert [(info["heard"], info["is_intervention"]) for info in infos] == [("", 0), ("", 1)]
    printed = capfd.readouterr()
    assert not printed.out
    assert all(x in printed.err for x in ("at import", "from Python", "from C", "from a child"))


@pytest.mark.parametrize("fate", ["jam", "quit", "old_style", "odd_reward"])
def test_an_error_reads_as_it_does_here(python, fate):
    errors = []
    for where in ({}, {"env_python": python}):
        agent = tiny_agent(arm(fate=fate), **IDLE, **where)
        with agent, pytest.raises(UnswayedError) as raised:
            agent.learn(8)
        errors.append(raised.value)
    here, there = errors
    assert str(there) == str(here)
    assert type(there.__cause__).__name__ == type(here.__cause__).__name__
    assert isinstance(there.__cause__, TimeoutError) == (fate == "jam")


def test_a_crash_is_named_and_saved_and_learning_goes_on(python, tmp_path):
    with tiny_agent(arm(fate="crash"), env_python=python, out=tmp_path, **IDLE) as agent:
        with pytest.raises(UnswayedError, match=r"cannot step .* ended by signal 9"):
            agent.learn(8)
        assert Agent.load(tmp_path).frames == 2
        assert agent.learn(2).frames == 4


def test_the_env_is_closed_if_its_interpreter_is_terminated(python, diary):
    agent = tiny_agent(arm(diary, "terminate"), env_python=python, **IDLE)
    with agent, pytest.raises(UnswayedError, match="status 143"):
        agent.learn(8)
    assert diary.read_text().split() == ["opened", "terminate", "closed"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("no-such-python", "'no-such-python', which is no program here"),
        ("A=1 python", "begin with env"),
        ("'python", "No closing quotation"),
        ("", "env_python"),
        ("sh -c 'echo denied; exit 255'", "status 255 before Python answered.*'denied'"),
        (f"{shlex.quote(sys.executable)} -I -S", "cannot import Gymnasium.*pip install"),
    ],
)
def test_a_command_that_gives_no_interpreter_is_named(command, cause):
    with pytest.raises(UnswayedError, match=cause):
        unswayed.make(arm(), env_python=command)


def test_what_cannot_run_there_is_refused(python, diary):
    for env, cause in {
        f"{FILE}:vector(diary='{diary}')": "vector env.*--num-envs",
        "pathlib:Path": "must give a Gymnasium env",
        "Nothing-v0": "unknown env 'Nothing-v0'",
        "unswayed:make": "cannot load unswayed:make: ImportError",
        Clock: "a Python object cannot move",
    }.items():
        with pytest.raises(UnswayedError, match=cause):
            tiny_agent(env, env_python=python)
    assert diary.read_text().split() == ["opened", "closed"]


def test_a_saved_run_alone_never_runs_its_command(python, tmp_path, capsys):
    ran, run, env = tmp_path / "ran", tmp_path / "run", "CartPole-v1"
    # Its id imports nothing, so only the command stands between the run and its env.
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(
        f"import gymnasium, linked_envs\ngymnasium.registry[{env!r}].entry_point = linked_envs.Arm"
    )
    elsewhere = f"env PYTHONPATH={tmp_path}/site:{Path(FILE).parent} {sys.executable}"
    command = like_ssh(tmp_path, elsewhere, first=f"touch {ran}")
    with tiny_agent(env, env_python=command, out=run, **IDLE) as agent:
        agent.learn(4)
    ran.unlink()
    for attempt in (
        lambda: Agent.load(run).evaluate(),
        lambda: Agent.load(run, env).learn(1),
        partial(tiny_agent, env, out=run),
        partial(Agent, start_from=run),
        partial(Agent, teacher=run),
    ):
        with pytest.raises(UnswayedError, match="name it again with --env-python"):
            attempt()
    assert main(["eval", str(run)]) == 1
    assert "name it again with --env-python" in capsys.readouterr().err
    assert not ran.exists()
    assert main(["eval", str(run), "--env-python", command, "--episodes", "1"]) == 0
    with tiny_agent(env, env_python=f"env {command}", out=run, **IDLE) as agent:
        assert agent.learn(1).frames == 5


STEPPING = """
import sys, numpy
from unswayed.envs.own.link.env import LinkedEnv
env = LinkedEnv(*sys.argv[1:], {})
env.reset()
for _ in range(3):
    env.step(numpy.float32([0]))
input()
"""


def wait_for(event, diary):
    for _ in range(3000):
        if diary.exists() and event in diary.read_text():
            return
        sleep(0.01)


def test_the_env_is_closed_if_we_are_killed(python, tmp_path):
    def start(fate):
        words = [sys.executable, "-c", STEPPING, python, arm(tmp_path / fate, fate)]
        return subprocess.Popen(words, stdin=subprocess.PIPE, stderr=subprocess.PIPE)

    trainers = {fate: start(fate) for fate in ("hang_deaf", "hang", "rest")}
    for fate, trainer in trainers.items():
        with trainer:
            wait_for(fate, tmp_path / fate)
            trainer.stderr.close()  # As when a connection drops, the env can no longer print.
            trainer.kill()
    for fate in trainers:
        wait_for("closed", tmp_path / fate)
        assert (tmp_path / fate).read_text().split() == ["opened", fate, "closed"]


@pytest.mark.slow
def test_a_password_can_be_typed_and_ctrl_c_saves_and_then_closes(python, tmp_path, diary):
    asks = "read word </dev/tty; [ $word = sesame ] || exit"
    named = tiny_settings(env=arm(diary, "ctrl_c"), out=str(tmp_path / "run"), **IDLE)
    named["env_python"] = like_ssh(tmp_path, python, first=asks)
    training = f"""
import os
os.login_tty(0)
os.environ["TRAINER"] = str(os.getpid())
from unswayed import Agent
with Agent(**{named!r}) as agent:
    try:
        agent.learn(10**6)
    except KeyboardInterrupt:
        open({str(diary)!r}, "a").write("saved ")
"""
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", 0) as keys, open(terminal) as stdin:
        keys.write(b"sesame\n")
        subprocess.run([sys.executable, "-c", training], stdin=stdin, timeout=100, check=True)
    assert diary.read_text().split() == ["opened", "ctrl_c", "saved", "closed"]
    assert Agent.load(tmp_path / "run").frames == 3


class Guided(Clock):
    """Reports as gym-hil does. A person pushes with 3 in the first and the last of four steps."""

    action_space, length = spaces.Box(0, 4, (1,)), 4

    def step(self, action):
        *outcome, _ = super().step(action)
        helped = self.time in (1, 4)
        executed = np.float32([3]) if helped else action
        info = {"is_intervention": helped, "teleop_action": executed, "succeed": np.False_}
        return *outcome, info | ({"next.success": True} if self.time == 4 else {})


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_gym_hils_takeovers_and_success_are_read(mode):
    env = SyncVectorEnv([Guided] * 2, autoreset_mode=mode) if mode else Guided
    agent = tiny_agent(env, **IDLE).learn(16)
    batch = agent.trainer.buffer.minibatch(200, ["now"])
    time = next(iter(batch.observations["now"].values()))[:, -1, 0, 0] - 100
    assert torch.equal(batch.action[:, 0] == 0.5, (time == 0) | (time == 3))
    assert [agent.history["train"][-1][name] for name in ("takeovers", "success")] == [8, 1]


def test_either_of_gym_hils_verdicts_is_a_success():
    assert boundary.success({"succeed": True, "next.success": False})
    assert not boundary.success({"succeed": False, "next.success": False})


def test_a_takeover_with_no_action_is_refused():
    with pytest.raises(UnswayedError, match=r"took over.*teleop_action"):
        boundary.takeover({"is_intervention": True}, (1,))
    assert boundary.takeover({"is_intervention": True, "intervene_action": [2]}, (1,)) == 2
