"""Whatever stops a run, all that is sound is saved and resumes, and nothing else is saved."""

import csv
import inspect
import multiprocessing
import os
import pty
import signal
import subprocess
import sys
import threading
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import failing_envs
import psutil
import pytest
import torch
from failing_envs import LENGTH, Flaky
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import assert_same_weights, tiny_agent

from unswayed import Agent, UnswayedError
from unswayed.buffers.replay import Replay
from unswayed.cli import main
from unswayed.engine.engine import Engine
from unswayed.envs.control.instance import TaskInstance
from unswayed.runs.logs import LogFiles
from unswayed.sweeps.jobs import Job
from unswayed.sweeps.worker import work
from unswayed.training import interrupts
from unswayed.training.trainer import Trainer

FILE = "checkpoint.safetensors"
PLAIN = {"method": "none", "log_every": 5, "engine": {"plain": True}}
# These runs make no update, as a forked process cannot once its parent has used a GPU.
FLAGS = """--frames 40 --warmup-steps 99 --batch-size 4 --method none --learner sac --device cpu
    --log-every 5 --encoder.channels 2 --encoder.strides 2 2 --sac.hidden-size 4 --shift 1
    --eval-episodes 1 --engine.plain"""
PATIENCE = 120
"""Seconds after which a test gives up on a process that hangs."""


@pytest.fixture(autouse=True)
def failing(monkeypatch):
    monkeypatch.setenv("FAILING", "1")
    # A curve takes longer to draw than these runs to train.
    monkeypatch.setattr("unswayed.training.run.write_curve", lambda path, *_: path.touch())


def mend(monkeypatch):
    monkeypatch.setenv("FAILING", "")


def command(out, env, *flags):
    return ["train", "--env", f"failing_envs:{env}", "--out", str(out), *FLAGS.split(), *flags]


def column(folder, table, name):
    with (folder / f"{table}.csv").open() as file:
        return [row[name] for row in csv.DictReader(file)]


def fail_on_call(monkeypatch, owner, name, number, error):
    original, calls = getattr(owner, name), iter(range(1, 10**9))

    def hooked(*arguments, **options):
        if next(calls) == number:
            raise error
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, hooked)


def true_transitions(agent):
    """How many steps its buffer holds. Each must lead to the next frame of its episode."""
    state = agent.trainer.buffer.state_dict()
    paint = state["frames"]["camera"][:, :, :2, 0, 0].int()
    stepped = state["columns"]["stepped"][:-1]
    now, after = paint[:-1][stepped], paint[1:][stepped]
    assert torch.equal(after, now + torch.tensor([0, 1]))
    assert torch.equal(state["columns"]["reward"][:-1][stepped], after[:, 1].float())
    return len(now)


CUES = [
    *(("step", how) for how in ("raise", "exit", "memory", "nan_reward", "huge_reward")),
    *(("step", "nan_joint"), ("reset", "raise"), ("reset", "nan_joint"), ("render", "raise")),
]


@pytest.mark.parametrize(("where", "how"), CUES)
def test_a_failing_env_is_saved_at_its_last_sound_step(where, how, tmp_path, monkeypatch):
    # The first reset and frame come before any step, and one more of each sizes the rendering.
    at, sound = {"step": (28, 27), "reset": (6, 4 * LENGTH), "render": (34, 27)}[where]
    env = partial(Flaky, where, at, how)
    options = {"out": tmp_path, "frames": 40, "observe": ["camera", "joint", "render"], **PLAIN}
    with pytest.raises(UnswayedError) as stop:
        tiny_agent(env, **options).learn()
    assert stop.value.__notes__ == [f"Saved at frame {sound}. The same command resumes."]
    cause = {"raise": ConnectionError, "exit": SystemExit, "memory": MemoryError}.get(how)
    assert isinstance(stop.value.__cause__, cause or type(None))
    assert Agent.load(tmp_path).frames == sound
    mend(monkeypatch)
    assert true_transitions(tiny_agent(env, **options).learn()) == 40
    assert column(tmp_path, "train", "frames") == [str(n) for n in range(5, 41, 5)]
    assert column(tmp_path, "train", "updates")[-1] == "20"
    assert column(tmp_path, "train", "cut_episodes")[-1] == ("0" if where == "reset" else "1")


@settings(max_examples=25)
@given(
    cue=st.sampled_from([cue for cue in CUES if cue[0] != "render"]),
    when=st.integers(2, 16),
    mode=st.sampled_from(AutoresetMode),
    learner=st.sampled_from(["td3", "ppo"]),
    reloaded=st.booleans(),
)
def test_no_failure_leaves_a_false_transition_or_loses_a_row(cue, when, mode, learner, reloaded):
    def env(at):
        return SyncVectorEnv([Flaky, partial(Flaky, cue[0], at, cue[1])], autoreset_mode=mode)

    options = PLAIN | {"learner": learner, "frames": 46, "log_every": 2, "warmup_steps": 40}
    options["ppo"] = {"rollout_steps": LENGTH, "epochs": 1, "scale_rewards": False}
    with TemporaryDirectory() as out:
        agent = tiny_agent(env(when if cue[0] == "step" else 2 + when % 2), out=out, **options)
        with pytest.raises(UnswayedError):
            agent.learn()
        frames = agent.frames
        agent = tiny_agent(env(0), out=out, **options) if reloaded else agent
        assert agent.frames == frames
        stored = true_transitions(agent.learn(2))
        assert stored == agent.frames % (2 * LENGTH if learner == "ppo" else 1000)
        true_transitions(agent.learn(46 - agent.frames))
        assert column(Path(out), "train", "frames") == [str(n) for n in range(2, 47, 2)]


def test_a_simulator_that_fails_in_mid_step_is_not_restored_there(tmp_path, monkeypatch):
    options = {"out": tmp_path, "frames": 12, "num_envs": 2, **PLAIN}
    fail_on_call(monkeypatch, TaskInstance, "step", 8, RuntimeError("unstable"))
    with pytest.raises(RuntimeError, match="unstable"):
        tiny_agent("demo/chase", **options).learn()
    resumed = tiny_agent("demo/chase", **options)
    assert resumed.frames == 6
    assert resumed.learn().history["train"][-1]["cut_episodes"] == 2


def test_the_command_shows_the_envs_own_error(tmp_path, capsys):
    assert main(command(tmp_path, "Flaky(at=31, how='raise', closing='raise')")) == 1
    line = inspect.getsourcelines(failing_envs.unplug)[1] + 1
    error, note = capsys.readouterr().err.splitlines()[-2:]
    place = f"(in unplug, at {failing_envs.__file__}:{line})."
    assert error.endswith(f"ConnectionError: the arm was unplugged {place}")
    assert note == "Saved at frame 30. The same command resumes."


@pytest.mark.parametrize(
    ("owner", "name", "call", "error"),
    [
        (LogFiles, "added", 5, OSError("No space left on device")),
        (Replay, "minibatch", 4, MemoryError()),
        (Engine, "_descend", 1, torch.OutOfMemoryError("in the first gradient")),
        (Trainer, "_decide", 25, torch.OutOfMemoryError("while acting")),
    ],
)
def test_a_failure_of_ours_between_weight_steps_saves(
    owner, name, call, error, tmp_path, monkeypatch
):
    options = {"out": tmp_path, "frames": 30, **PLAIN}
    fail_on_call(monkeypatch, owner, name, call, error)
    agent = tiny_agent(Flaky, **options)
    with pytest.raises(type(error)):
        agent.learn()
    resumed = tiny_agent(Flaky, **options)
    assert resumed.frames == agent.frames >= 20
    assert_same_weights(agent, resumed)
    assert true_transitions(resumed.learn()) == 30
    assert column(tmp_path, "train", "frames") == [str(n) for n in range(5, 31, 5)]


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [(Engine, "_descend", 3), (Engine, "_log", 1), (Replay, "_append", 3)],
    ids=["second stage", "after a step", "storing"],
)
def test_a_half_done_step_replaces_no_checkpoint(owner, name, call, tmp_path, monkeypatch):
    agent = tiny_agent(Flaky, out=tmp_path, **PLAIN).learn(25)
    before = (tmp_path / FILE).read_bytes()
    fail_on_call(monkeypatch, owner, name, call, MemoryError())
    with pytest.raises(MemoryError) as stop:
        agent.learn(10)
    assert stop.value.__notes__[0].startswith("Nothing more was saved (training stopped in the")
    for use in (agent.learn, partial(agent.save, tmp_path / FILE)):
        with pytest.raises(UnswayedError, match="in the middle of"):
            use()
    assert (tmp_path / FILE).read_bytes() == before
    agent.save(tmp_path / "new")
    assert_same_weights(agent, Agent.load(tmp_path / "new", device="cpu"))


def test_an_env_that_fails_after_a_divergence_replaces_no_checkpoint(tmp_path):
    agent = tiny_agent(partial(Flaky, at=26, how="raise"), out=tmp_path, **PLAIN).learn(25)
    before = (tmp_path / FILE).read_bytes()
    agent.trainer.buffer.state_dict()["columns"]["reward"].fill_(torch.inf)
    with pytest.raises(UnswayedError, match="unplugged") as stop:
        agent.learn(10)
    assert "diverged" in stop.value.__notes__[0]
    assert (tmp_path / FILE).read_bytes() == before


def test_a_clip_that_cannot_be_written_loses_and_doubles_nothing(tmp_path, monkeypatch):
    (tmp_path / "run").mkdir()
    train = command(tmp_path / "run", "Flaky")
    with monkeypatch.context() as patch:
        patch.setattr("unswayed.training.run.write_clip", lambda *_: open(tmp_path).close())
        assert main(train) == 1
    assert main(train) == 0
    assert column(tmp_path / "run", "eval", "frames") == ["40"]
    assert (tmp_path / "run/clip-none.mp4").exists()


def in_own_session(action, output, abandon_seconds=1.0):
    """Runs `action` in a fork, which is quick to start. Gives its exit status."""

    def child():
        os.setsid()
        os.environ["FAILING_SESSION"] = str(os.getpid())
        sys.stdout = sys.stderr = output.open("w", buffering=1)
        interrupts.INTERRUPT_SECONDS, interrupts.ABANDON_SECONDS = 0.3, abandon_seconds
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("warnings.showwarning", lambda message, *_: print(message))
            sys.exit(action())

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    try:
        process.join(PATIENCE)
        assert process.exitcode is not None, "it hung"
        psutil.wait_procs(in_session(process.pid), 5)
        assert not in_session(process.pid), "it left workers behind"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return process.exitcode


def in_session(leader):
    found = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if os.getsid(process.pid) == leader and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


@pytest.mark.parametrize(
    ("env", "status", "frames"),
    [
        ("Flaky(at=31, then=SIGHUP)", 129, [31]),
        ("Flaky(at=31, how=sleep, then=SIGTERM)", 143, [30]),
        ("Flaky(at=31, how=retry, then=SIGINT)", 130, [30]),
        ("Flaky(at=31, how=deadlock, then=SIGTERM)", 143, [30]),
        ("Flaky(where=reset, at=6, how=deadlock, then=SIGHUP)", 129, [30]),
        ("Flaky(at=31, how=sleep, then=SIGTERM, closing=sleep)", 143, [30]),
        ("Flaky(at=31, then=SIGINT, closing=deadlock)", 130, [31]),
        # Its 15th step ends at frame 30, and a worker may finish it before the signal lands.
        ("workers(at=15, then=SIGINT)", 130, [28, 30]),
        ("workers(at=15, then=SIGTERM)", 143, [28, 30]),
        ("workers(at=15, how=deadlock, then=SIGINT)", 130, [28]),
        ("workers(at=15, how=kill)", 1, [28]),
    ],
)
def test_a_process_saves_and_is_gone(env, status, frames, tmp_path, monkeypatch):
    run, output = tmp_path / "run", tmp_path / "output"
    assert in_own_session(partial(main, command(run, env)), output) == status
    saved = Agent.load(run).frames
    assert saved in frames
    assert f"Saved at frame {saved}." in output.read_text()
    assert "Traceback" not in output.read_text()
    mend(monkeypatch)
    assert main(command(run, env)) == 0
    assert column(run, "train", "frames")[-3:] in (["30", "35", "40"], ["30", "36", "40"])
    with Agent.load(run, f"failing_envs:{env}", "cpu") as agent:
        assert true_transitions(agent) == 40


@pytest.mark.parametrize(
    ("cue", "every", "status", "frames"),
    [
        ("how='raise'", 0, 1, 40),
        ("how=kill", 0, -signal.SIGKILL, 40),
        ("how=deadlock, then=SIGTERM", 0, 143, 40),
        ("how=sleep, then=SIGTERM", 30, 143, 30),
    ],
)
def test_a_failed_evaluation_loses_no_training(cue, every, status, frames, tmp_path, monkeypatch):
    run, test = tmp_path / "run", f"failing_envs:Flaky(at=3, {cue})"
    train = command(run, "Flaky", "--test-env", test, "--eval-every", str(every))
    assert in_own_session(partial(main, train), tmp_path / "output") == status
    trained = Agent.load(run, device="cpu")
    assert (trained.frames, trained.history["eval"]) == (frames, [])
    mend(monkeypatch)
    assert main(train) == 0
    assert column(run, "eval", "frames") == ["30", "30"] * bool(every) + ["40", "40"]
    assert column(run, "train", "frames") == [str(n) for n in range(5, 41, 5)]


@pytest.mark.parametrize(
    ("env", "frames", "shown"),
    [("Flaky", 40, "does not close"), ("Flaky(at=31, how='raise')", 30, "the arm was unplugged")],
)
def test_a_signal_ends_an_env_that_is_stuck_in_close(env, frames, shown, tmp_path, monkeypatch):
    def close():
        threading.Timer(0.2, failing_envs.signal_the_group, ["SIGTERM"]).start()
        failing_envs.deadlock()

    # An env that was only built, to see its spaces, closes as usual.
    monkeypatch.setattr(Flaky, "close", lambda env: env.calls and close())
    train = partial(main, command(tmp_path / "run", env))
    assert in_own_session(train, tmp_path / "output") == 143
    assert shown in (tmp_path / "output").read_text()
    assert Agent.load(tmp_path / "run").frames == frames


@pytest.mark.parametrize(
    ("owner", "name", "saves"), [(Flaky, "step", True), (Replay, "add", False)]
)
def test_a_second_ctrl_c_saves_only_from_within_an_env(owner, name, saves, tmp_path, monkeypatch):
    agent = tiny_agent(Flaky, out=tmp_path, **PLAIN).learn(5)
    original, filters = getattr(owner, name), list(warnings.filters)
    handler = signal.getsignal(signal.SIGINT)

    def interrupted(*arguments):
        if agent.frames == 8:
            signal.raise_signal(signal.SIGINT)
            monkeypatch.setattr(interrupts, "IMPATIENCE_SECONDS", -1)
            signal.raise_signal(signal.SIGINT)
        return original(*arguments)

    monkeypatch.setattr(owner, name, interrupted)
    with pytest.raises(KeyboardInterrupt):
        agent.learn(10)
    assert Agent.load(tmp_path).frames == (8 if saves else 5)
    assert warnings.filters == filters
    assert signal.getsignal(signal.SIGINT) is handler


def test_under_nohup_a_hangup_stops_nothing(tmp_path):
    def train():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        return main(command(tmp_path / "run", "Flaky(at=31, then=SIGHUP)"))

    assert in_own_session(train, tmp_path / "output") == 0


@pytest.mark.parametrize(
    ("env", "failure"),
    [
        ("Flaky(at=31, how='raise')", "the arm was unplugged"),
        ("Flaky(at=31, how=sleep, then=SIGTERM, closing=sleep)", None),
    ],
)
def test_a_sweeps_worker_saves_too(env, failure, tmp_path):
    values = tiny_agent(
        f"failing_envs:{env}", frames=40, warmup_steps=99, threads=1, **PLAIN
    ).settings.model_dump()
    job = Job("run", tmp_path, values, tmp_path)
    for file in (job.log, job.note("lock")):
        file.parent.mkdir()
    assert in_own_session(partial(work, job), tmp_path / "output", PATIENCE) == 0
    assert Agent.load(job.folder).frames == 30
    assert failure in job.failure() if failure else job.state() == "stopped"


def test_closing_the_terminal_saves_and_ends_the_process(tmp_path):
    ours, theirs = pty.openpty()
    program = f"""
import os, sys, unswayed.cli, unswayed.training.interrupts
os.login_tty({theirs})
unswayed.training.interrupts.EXIT_SECONDS = 1
sys.exit(unswayed.cli.main())
"""
    train = command(tmp_path, "lingering", "--frames", "10000000")
    with subprocess.Popen(
        [sys.executable, "-c", program, *train],
        pass_fds=[theirs],
        cwd=Path(__file__).parent,
        env=os.environ | {"TERM": "xterm"},
    ) as run:
        try:
            os.close(theirs)
            shown = b""
            while b"left" not in shown:
                shown += os.read(ours, 4096)
            os.close(ours)
            assert run.wait(PATIENCE) == 128 + signal.SIGHUP
        finally:
            run.kill()
    logged = int(column(tmp_path, "train", "frames")[-1])
    assert logged <= Agent.load(tmp_path).frames <= logged + 5
