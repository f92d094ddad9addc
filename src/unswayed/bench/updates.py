"""Single updates and steps. An update is sampling, views and all stages."""

from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec
from statistics import median

import torch

from unswayed.agent import Agent
from unswayed.bench.floor import Cost
from unswayed.bench.timing import Measured, time_calls
from unswayed.bench.workloads import CONTROL, PROCGEN, PROCGEN_BATCH_ON_CPU, Workload
from unswayed.engine.hardware import Plan
from unswayed.errors import UnswayedError
from unswayed.nn.encoders import Convolutions, EncoderSettings
from unswayed.settings.learners import EngineSettings


def update(work: Workload, device: str, rounds: int, plain: bool = False) -> Measured:
    return time_updates(work.agent(device, engine={"plain": plain}), rounds)


def stable_baselines(work: Workload, device: str, rounds: int) -> Measured:
    if not find_spec("stable_baselines3"):
        raise UnswayedError("not installed (pip install stable-baselines3)")
    from unswayed.bench import sb3

    return Measured(sb3.time_update(work.settings(device), rounds))


def paper(device: str, rounds: int, plain: bool = False, whole_step: bool = False) -> Measured:
    """SPD on the real env. A whole step adds acting, simulating and storing."""
    agent = Agent(CONTROL, preset="paper", device=device, warmup_steps=200, engine={"plain": plain})
    measured = time_updates(agent, rounds, whole_step)
    if plain or device != "cpu":
        return measured
    one_pass = _plain_pass()
    figures = {"pass ms": 1000 * one_pass, "passes": median(measured.seconds) / one_pass}
    return Measured(measured.seconds, figures)


def procgen(method: str, device: str, rounds: int, plain: bool = False) -> Measured:
    """Playing a rollout of the real game, and learning from it."""
    size = {"batch_size": PROCGEN_BATCH_ON_CPU, "ppo": {"rollout_steps": 4}}
    settings = {"preset": "paper", "method": method, "device": device, "engine": {"plain": plain}}
    agent = Agent(PROCGEN, **settings, **(size if device == "cpu" else {}))  # type: ignore[arg-type]
    trainer = agent.trainer

    def rollout() -> None:
        while not trainer.buffer.full:
            trainer.step()
        while trainer.buffer.full:
            trainer.step()

    with trainer.active():
        rollout()
        before = trainer.tally.steps
        seconds = time_calls(rollout, 1, rounds, device)
    rate = (trainer.tally.steps - before) / sum(seconds)
    return Measured(seconds, {} if plain else {"steps/s": rate})


def time_updates(agent: Agent, rounds: int, whole_step: bool = False) -> Measured:
    """The plain path also counts what an update costs."""
    trainer, plan = agent.trainer, agent.plan
    buffer, engine = trainer.buffer, trainer.engine
    on_gpu = plan.device.type == "cuda"
    # Even, as some stages step in every second update.
    calls = (40 if plan.tuned else 10) if on_gpu else 2
    call = trainer.step if whole_step else partial(engine.update, buffer.minibatch)
    with trainer.active():
        while not buffer.full and trainer.schedule.updates_due(trainer.tally.steps) < 1:
            trainer.step()
        # The very updates that are timed, as each kind is compiled and recorded when it comes up.
        kinds = max(len(view.strong) for s in engine.stages.values() for view in s.views.values())
        varied = plan.replayed or (plan.compiled and kinds > 1)
        settling = calls * rounds * (3 if plan.replayed else 1) if varied else 2
        cost = Cost()
        with nullcontext() if plan.tuned else cost:
            for index in range(settling):
                engine.updates = engine.updates if whole_step else index % (calls * rounds)
                call()
        engine.updates = engine.updates if whole_step else 0
        seconds = time_calls(call, calls, rounds, str(plan.device))
    if plan.tuned:
        return Measured(seconds)
    fast = Plan.choose(EngineSettings(), plan.device, 0, suits_winograd=False)
    return Measured(seconds, cost.figures(settling, fast))


@torch.no_grad()
def _plain_pass() -> float:
    """Seconds for one plain forward of the paper's four convolutions, on a batch of 128."""
    layers = Convolutions(3, [84, 84], EncoderSettings(), winograd=False).layers
    network = torch.nn.Sequential(
        *(part for layer in layers for part in (layer, torch.nn.ReLU(True)))
    )
    return median(time_calls(partial(network, torch.rand(128, 9, 84, 84)), 1, 11))
