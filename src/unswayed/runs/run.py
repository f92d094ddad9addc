"""Takes training to a budget, with logs, evaluations and checkpoints on the way."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from statistics import fmean

from unswayed.errors import SimulatorLost
from unswayed.runs.conditions import Conditions
from unswayed.runs.evaluation import Evaluation, Evaluator
from unswayed.runs.folder import RunFolder
from unswayed.runs.interrupts import Interrupted, deferred_signals
from unswayed.runs.logs import History, LogFiles, Row, latest_returns
from unswayed.runs.pictures import write_clip, write_curve
from unswayed.runs.progress import showing_progress
from unswayed.runs.threads import thread_share
from unswayed.runs.training import Training
from unswayed.settings import Settings


class Run:
    """What is due follows from the history alone, so a restart repeats and skips nothing."""

    def __init__(
        self,
        settings: Settings,
        training: Training,
        conditions: Conditions,
        remarks: dict[str, str],
        evaluator: Evaluator,
        history: History,
        folder: RunFolder | None,
        save: Callable[[], None],
    ) -> None:
        self._settings, self._training, self._evaluator = settings, training, evaluator
        self._history, self._folder, self._save = history, folder, save
        self._remarks = remarks
        self._conditions = [conditions.seen, *conditions.unseen] if settings.eval_episodes else []
        for condition in self._conditions:
            evaluator.prepare(condition, settings.eval_episodes)
        self._files: LogFiles | None = None
        self._latest = {name: fmean(returns) for name, returns in latest_returns(history).items()}

    def finish(self, progress: bool) -> None:
        s, tally, buffer = self._settings, self._training.tally, self._training.buffer
        with ExitStack() as stack:
            self._check_signals = stack.enter_context(deferred_signals())
            self._share_threads = stack.enter_context(thread_share(s.threads))
            if self._folder:
                self._folder.write_config(s)
                self._folder.curve.unlink(missing_ok=True)
                self._files = LogFiles(self._folder.path, self._history)
            stack.enter_context(self._training.active())
            report = (
                stack.enter_context(showing_progress(tally.frames, s.frames)) if progress else None
            )
            saved = time.monotonic()
            try:
                while tally.frames < s.frames or buffer.full:
                    self._between_steps()
                    if not buffer.full:
                        self._log_what_is_due()
                    if time.monotonic() - saved >= s.checkpoint_seconds:
                        self._save()
                        saved = time.monotonic()
                    if report:
                        report(tally.frames, self._latest)
                    self._training.step()
                self._conclude()
                if report:
                    report(tally.frames, self._latest)
            except (Interrupted, SimulatorLost):
                self._save()
                raise

    def _between_steps(self) -> None:
        self._check_signals()
        self._share_threads()

    def _log_what_is_due(self) -> None:
        if self._due("train", self._settings.log_every):
            self._log_training()
        if self._conditions and self._due("eval", self._settings.eval_every):
            self._evaluate()

    def _due(self, table: str, period: int) -> bool:
        rows = self._history[table]
        last = rows[-1]["frames"] if rows else 0
        return period > 0 and self._training.tally.frames // period > last // period

    def _log_training(self) -> None:
        row = self._training.take_row()
        if "return" in row:
            self._latest["training"] = row["return"]
        self._record("train", [row])

    def _evaluate(self) -> list[Evaluation]:
        episodes = self._settings.eval_episodes
        results = [self._evaluator(c, episodes, self._between_steps) for c in self._conditions]
        self._latest |= {result.condition: result.mean_return for result in results}
        if self._due("eval", 1):
            rows = [
                self._training.position()
                | {"condition": result.condition, "episode": episode, "return": value}
                | ({"adapted": 1} if result.adapted else {})
                | result.summaries[episode]
                for result in results
                for episode, value in enumerate(result.returns)
            ]
            self._record("eval", rows)
        return results

    def _record(self, table: str, rows: list[Row]) -> None:
        self._history[table] += rows
        if self._files:
            self._files.added(table, rows)

    def _conclude(self) -> None:
        s = self._settings
        if self._due("train", 1):
            self._log_training()
        results = self._evaluate()
        if self._folder:
            self._save()
            for result in results:
                write_clip(self._folder.path / f"clip-{result.condition}.mp4", result)
            title = f"{s.env}, {s.method} on {s.learner}, {s.preset}, seed {s.seed}"
            write_curve(self._folder.curve, self._history, title, self._remarks)
