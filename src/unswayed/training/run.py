"""Takes training to a budget, with logs, evaluations and checkpoints on the way."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from statistics import fmean

from unswayed.errors import UnswayedError
from unswayed.runs.conditions import Conditions
from unswayed.runs.folder import RunFolder
from unswayed.runs.logs import History, LogFiles, Row, latest_returns
from unswayed.runs.pictures import write_clip, write_curve
from unswayed.settings.fields import Settings
from unswayed.training.evaluation import Evaluation, Evaluator
from unswayed.training.interrupts import Aborted, Interrupted, deferred_signals
from unswayed.training.progress import showing_progress
from unswayed.training.threads import thread_share
from unswayed.training.trainer import Training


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
        self._history, self._folder, self._write_checkpoint = history, folder, save
        self._remarks = remarks
        self._conditions = [conditions.seen, *conditions.unseen] if settings.eval_episodes else []
        for condition in self._conditions:
            evaluator.prepare(condition, settings.eval_episodes)
        self._files: LogFiles | None = None
        self._last_saved: object = None
        self._display = ExitStack()
        self._latest = {name: fmean(returns) for name, returns in latest_returns(history).items()}

    def finish(self, progress: bool) -> None:
        """Saves whatever is sound, however it ends. An error then says so in a note."""
        s = self._settings
        with (
            deferred_signals(self._rescue) as self._check_signals,
            thread_share(s.threads) as self._share_threads,
        ):
            try:
                if self._folder:
                    self._folder.write_config(s)
                    self._folder.curve.unlink(missing_ok=True)
                    self._files = LogFiles(self._folder.path, self._history)
                with self._training.active(), self._display:
                    self._take_steps(progress)
                self._check_signals()
            except Aborted:
                raise
            except BaseException as error:
                self._stop(error)
                raise

    def _take_steps(self, progress: bool) -> None:
        s, tally, buffer = self._settings, self._training.tally, self._training.buffer
        shown = showing_progress(tally.frames, s.frames)
        report = self._display.enter_context(shown) if progress else None
        saved = time.monotonic()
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

    def _stop(self, error: BaseException) -> None:
        """Saves. If a signal has come, it is taken as the cause, since it also breaks pipes."""
        try:
            self._check_signals()
        except Interrupted:
            if not self._training.fault:
                self._save()
                raise
        if self._folder and self._training.tally.frames:
            error.add_note(self._try_to_save(error))

    def _rescue(self) -> None:
        outcome = self._try_to_save() if self._folder else ""
        self._display.close()
        print("The env does not answer.", outcome, file=sys.stderr)

    def _try_to_save(self, stopped_by: BaseException | None = None) -> str:
        try:
            self._save()
        except Exception as error:
            why = "" if str(error) == str(stopped_by) else f" ({str(error) or repr(error)})"
            return f"Nothing more was saved{why}. The same command resumes from any earlier save."
        return f"Saved at frame {self._training.tally.frames:,}. The same command resumes."

    def _save(self) -> None:
        """Writes a checkpoint, unless nothing has happened since its last one."""
        if fault := self._training.fault:
            raise UnswayedError(fault)
        now = self._training.position(), [len(rows) for rows in self._history.values()]
        if now != self._last_saved:
            self._write_checkpoint()
            self._last_saved = now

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
        self._save()  # The evaluation could crash the process.
        results = self._evaluate()
        if self._folder:
            self._save()
            for result in results:
                write_clip(self._folder.path / f"clip-{result.condition}.mp4", result)
            title = f"{s.env}, {s.method} on {s.learner}, {s.preset}, seed {s.seed}"
            write_curve(self._folder.curve, self._history, title, self._remarks)
