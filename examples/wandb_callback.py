"""A callback that logs a run to Weights & Biases. It needs `pip install wandb`.

python examples/wandb_callback.py

With WANDB_MODE=offline, it needs no account, and `wandb sync` can upload the run later.
"""

from typing import Any

import wandb

from unswayed import Agent, Callback
from unswayed.intervals import SuccessRate


class WandbCallback(Callback):
    """Logs the settings, each row of train.csv and each evaluation, against the frames."""

    def __init__(self, run: wandb.Run) -> None:
        self.run = run

    def on_training_start(self) -> None:
        # A larger budget may extend the run.
        self.run.config.update(self.agent.settings.model_dump(mode="json"), allow_val_change=True)
        self.run.define_metric("*", step_metric="frames")

    def on_log(self, row: dict[str, Any]) -> None:
        self._log({name if "/" in name else f"train/{name}": x for name, x in row.items()})

    def on_evaluation(self, results: dict[str, Any]) -> None:
        values = {f"eval/{condition}": result.mean_return for condition, result in results.items()}
        for condition, result in results.items():
            if success := SuccessRate.of(result.successes):
                values |= {f"eval_{name}/{condition}": x for name, x in success.columns().items()}
        self._log(values)

    def _log(self, values: dict[str, float]) -> None:
        self.run.log({"frames": self.agent.frames, **values})


if __name__ == "__main__":
    with wandb.init(project="unswayed") as run, Agent("demo/chase") as agent:
        agent.learn(progress=True, callback=WandbCallback(run))
