"""The CUDA path. All of these are skipped without a GPU."""

import gc
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from probes import VARIANTS, Beacon, Simulated, WithJoints, every_variant, tiny_agent
from test_agreement import Scheduled
from test_augmentations import KINDS, maker
from test_learning import score

import unswayed
from unswayed import Agent
from unswayed.bench.cases import LEARNERS
from unswayed.bench.workloads import PROCGEN, Workload
from unswayed.checking.agreement import TOLERANCES, disagreement
from unswayed.cli import main
from unswayed.engine.graphs import GraphedCall
from unswayed.engine.hardware import Plan

pytestmark = pytest.mark.gpu
CUDA = torch.device("cuda:0")
UNCOMPILED = {"device": "cuda", "engine": {"compile": "off"}}
"""Compiling takes most of a test's time, so each method is compiled in just one."""
EACH_METHOD = ["spd-td3", "curl-sac", "soda-ppo", "pad-ppo", "svea-td3", "drac-ppo"]


@pytest.fixture
def replays(monkeypatch):
    replayed, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replayed.append(replay(g)))
    return replayed


def assert_replays_agree(agent, replays):
    gaps = disagreement(agent)
    print(gaps)
    assert len(replays) >= 16
    assert max(gaps.values()) < TOLERANCES[agent.plan.dtype], gaps


# The slowest tests come first, so that several workers finish together.


def test_the_commands_work_on_a_gpu(tmp_path, capsys):
    run = str(tmp_path / "run")
    flags = ["--out", run, "--frames", "600", "--eval-episodes", "2"]
    assert main(["doctor", "--json", *flags]) == 0
    findings = json.loads(capsys.readouterr().out)["findings"]
    assert [f["level"] for f in findings if f["check"] == "updates"] == ["ok"]
    assert main(["train", *flags]) == 0
    assert "CUDA graphs" in capsys.readouterr().out
    assert main(["eval", run, "--episodes", "2"]) == 0
    assert main(["export", run, "--out", str(tmp_path / "policy.onnx")]) == 0
    assert main(["report", run, "--out", str(tmp_path / "report")]) == 0


def test_a_sweep_runs_on_a_gpu(tmp_path):
    (tmp_path / "grid.toml").write_text(
        "[settings]\nframes = 540\neval_episodes = 1\nengine.compile = 'off'\n[axes]\nseed = [0]"
    )
    command = [sys.executable, "-m", "unswayed", "sweep", "grid.toml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (log,) = tmp_path.glob("runs/grid/logs/*.log")
    assert "CUDA graphs" in log.read_text()


@pytest.mark.parametrize("env_id", ["dmc/walker-walk", "drive/highway"])
def test_cuda_draws_what_the_cpu_draws(env_id):
    pictures = []
    for device in ("cpu", "cuda"):
        env = unswayed.make(env_id, device=device)
        env.reset(seed=0)
        pictures.append(env.step(env.action_space.high / 2)[0].astype(int))
    assert np.abs(pictures[0] - pictures[1]).mean() < 1


@pytest.mark.parametrize(("env", "preset"), [("demo/chase", "quick"), ("dmc/walker-walk", "paper")])
def test_a_run_on_the_cpu_takes_nothing_on_the_gpu(env, preset):
    program = f"""
import torch, unswayed
settings = dict(preset="{preset}", warmup_steps=16, batch_size=32, eval_episodes=1)
agent = unswayed.Agent("{env}", method="none", device="cpu", **settings).learn(40)
assert agent.trainer.engine.updates
print(torch.cuda.is_initialized(), torch._C._cuda_hasPrimaryContext(0))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["False", "False"], done.stderr


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_the_papers_spd_agrees_with_plain(precision, replays):
    agent = Agent("dmc/walker-walk", preset="paper", engine={"precision": precision})
    assert_replays_agree(agent, replays)


@pytest.mark.parametrize("work", [*LEARNERS, Workload(PROCGEN, "ppo", "rair")], ids=str)
def test_what_bench_times_agrees_with_plain(work, replays):
    assert_replays_agree(work.agent("cuda"), replays)


@pytest.mark.parametrize("name", EACH_METHOD)
def test_compiled_replays_agree_with_plain(name, replays):
    assert_replays_agree(tiny_agent(WithJoints, device="cuda", **VARIANTS[name]), replays)


@every_variant
def test_float32_replays_agree_closely_with_plain(variant, replays):
    engine = {"compile": "off", "precision": "float32"}
    assert_replays_agree(tiny_agent(Beacon, device="cuda", engine=engine, **variant), replays)


@every_variant
def test_every_method_learns_from_graphs(variant, replays):
    assert score(Beacon, **UNCOMPILED, **variant) > 7
    assert replays


@pytest.mark.parametrize("learner", ["sac", "ppo"])
def test_the_default_path_learns(learner):
    assert score(Beacon, device="cuda", learner=learner) > 7


def test_a_teacher_and_its_student_learn_from_graphs(replays):
    teacher = tiny_agent(Simulated, preset="teacher", discount=0.5, **UNCOMPILED).learn(400)
    student = tiny_agent(Simulated, teacher=teacher, frame_stack=1, **UNCOMPILED).learn(200)
    assert student.evaluate(episodes=10).mean_return > 6
    assert replays


def test_each_call_works_once_through_warm_up_capture_and_replay():
    total = torch.zeros((), device=CUDA)
    call = GraphedCall(lambda sign, amount: total.add_(sign * amount), CUDA)
    for amount in range(10):
        call(1, torch.tensor(3.0 * amount))
        call(-1, torch.tensor(1.0 * amount))
    assert total.item() == 90


@pytest.mark.parametrize("kind", KINDS)
def test_a_replayed_view_is_the_plain_one_and_is_drawn_anew(kind):
    fast = maker(Plan(CUDA, tuned=True, compiled=True), grayscale_probability=0.3).augmented
    plain = maker(Plan(CUDA), grayscale_probability=0.3).augmented
    call = GraphedCall(lambda _, observation: fast(observation, kind), CUDA)
    observation = {"camera": torch.randint(256, (64, 9, 20, 20), dtype=torch.uint8, device=CUDA)}
    *_, first, second = (call(None, observation)["camera"].clone() for _ in range(5))
    assert not torch.equal(first, second)
    torch.manual_seed(0)
    replayed = call(None, observation)
    torch.manual_seed(0)
    with Plan(CUDA).cuda_libraries():
        torch.testing.assert_close(replayed, plain(observation, kind), atol=1e-4, rtol=0)


def test_a_step_waits_for_nothing_but_its_action():
    agent = tiny_agent(Beacon, method="drq", **UNCOMPILED).learn(40)
    with agent.trainer.active():
        torch.cuda.set_sync_debug_mode("error")
        try:
            for _ in range(20):
                agent.trainer.step()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert agent.trainer.engine.updates == 40
    assert agent.trainer.buffer.device == CUDA


def test_a_users_python_state_is_not_frozen():
    agent = tiny_agent(Beacon, device="cuda", method=Scheduled).learn(40)
    assert agent.networks.method.steps == agent.trainer.engine.updates == 20


def test_a_users_false_promise_is_found():
    method = type("Promised", (Scheduled,), {"capturable": True})
    agent = tiny_agent(Beacon, method=method, **UNCOMPILED)
    assert disagreement(agent)["gradient of scheduled"] > TOLERANCES[agent.plan.dtype]


def test_an_old_graph_in_a_cycle_does_not_abort_a_capture():
    old = GraphedCall(lambda _, x: x + 1, CUDA)
    for _ in range(4):
        old(None, torch.ones(1))
    old.cycle, held = old, [old]
    del old

    def double(_, x):
        if torch.cuda.is_current_stream_capturing():
            held.clear()
            held.extend([] for _ in range(500_000))  # Enough to start a full collection.
        return 2 * x

    call = GraphedCall(double, CUDA)
    assert [call(None, torch.tensor(n)).item() for n in range(5)] == [0, 2, 4, 6, 8]


def test_adapting_copies_leave_nothing_on_the_gpu():
    agent = tiny_agent(Beacon, method="pad", **UNCOMPILED)
    agent.evaluate(episodes=2)
    gc.collect()
    gc.disable()
    try:
        before = torch.cuda.memory_allocated()
        agent.evaluate(episodes=2)
        assert torch.cuda.memory_allocated() == before
    finally:
        gc.enable()


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda"), ("cuda", "cuda")])
def test_a_checkpoint_goes_on_learning_on_either_device(first, second, tmp_path):
    settings = {"discount": 0.5, "frame_stack": 1, "engine": {"compile": "off"}}
    tiny_agent(Beacon, device=first, **settings).learn(500).save(tmp_path / "agent")
    agent = Agent.load(tmp_path / "agent", Beacon, second).learn(30)
    assert agent.evaluate().mean_return > 7
