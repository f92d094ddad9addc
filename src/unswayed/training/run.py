"""Takes training to a budget, with logs, evaluations and checkpoints on the way."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from unswayed.errors import UnswayedError
from unswayed.intervals import SuccessRate
from unswayed.runs.folder import BestPolicy, RunFolder, Status
from unswayed.runs.logs import LogFiles, Row
from unswayed.runs.pictures import write_clip, write_curve
from unswayed.runs.scores import in_short, latest_scores
from unswayed.training.callbacks import Callback
from unswayed.training.evaluation import Evaluation, Evaluator
from unswayed.training.interrupts import Aborted, Interrupted, Waiting, deferred_signals
from unswayed.training.players import Player
from unswayed.training.progress import showing_progress
from unswayed.training.threads import thread_share

if TYPE_CHECKING:
    from unswayed.agent import Agent


class Run:
    """One call of `learn`.

    What is due follows from the history alone, so a restart repeats and skips nothing.
    """

    def __init__(
        self,
        agent: "Agent",
        evaluator: Evaluator,
        player: Player,
        folder: RunFolder | None,
        save: Callable[[], None],
        callbacks: Sequence[Callback],
    ) -> None:
        self._agent, self._trainer, self._history = agent, agent.trainer, agent.history
        self._evaluator, self._player, self._callbacks = evaluator, player, callbacks
        self._folder, self._write_checkpoint = folder, save
        self._settings, conditions = (s := agent.settings), agent.conditions
        self._conditions = [conditions.seen, *conditions.unseen] if s.eval_episodes else []
        self._validation = conditions.validation
        for condition in self._conditions:
            evaluator.prepare(condition, s.eval_episodes)
        self.evaluation_wanted = self._stop_wanted = False
        self._budget = agent.budget
        self._recorded: Row = {}
        self._files: LogFiles | None = None
        self._last_saved: object = None
        self._display = ExitStack()
        self._latest = {
            name: in_short(name, score.mean_return, score.success)
            for name, score in latest_scores(self._history["eval"]).items()
        }

    def train(self, until: int, progress: bool) -> None:
        """Saves whatever is sound, however it ends. An error then says so in a note."""
        threads = 1 if self._settings.rate else self._settings.threads  # The learner has its own.
        with (
            deferred_signals(self._rescue) as self._check_signals,
            thread_share(threads) as self._share_threads,
        ):
            try:
                if self._folder:
                    self._folder.write_config(self._agent.config())
                    self._folder.write_status(Status(finished=False, used=self._agent.used))
                    self._files = LogFiles(self._folder.path, self._history)
                with self._trainer.active(), self._display, self._halting():
                    self._take_steps(until, progress)
                self._check_signals()
            except Aborted:
                raise
            except BaseException as error:
                self._stop(error)
                raise
        for callback in self._callbacks:
            callback.on_training_end()

    def record(self, name: str, value: float) -> None:
        """Adds a column to the next row of train.csv."""
        self._recorded[name] = value

    def _take_steps(self, until: int, progress: bool) -> None:
        s, tally, buffer = self._settings, self._trainer.tally, self._trainer.buffer
        shown = showing_progress(tally.frames, until)
        report = self._display.enter_context(shown) if progress else None
        saved = time.monotonic()
        for callback in self._callbacks:
            callback.attach(self._agent, self)
        self._tell("on_training_start")
        while (tally.frames < min(until, self._budget) or buffer.full) and not self._stop_wanted:
            self._between_steps()
            if self._trainer.may_pause:
                self._log_what_is_due()
                if time.monotonic() - saved >= s.checkpoint_seconds:
                    self._save()
                    saved = time.monotonic()
            if report:
                report(tally.frames, self._scores())
            if not self._stop_wanted:
                self._trainer.step()
                self._tell("on_step")
        if self._due("train", 1):
            self._log_training()
        self._save()  # An evaluation could crash the process.
        if tally.frames >= self._budget and not buffer.full:
            self._conclude()
        elif not self._stop_wanted:
            self._log_what_is_due()
            self._save()
        if report:
            report(tally.frames, self._latest.values())

    @contextmanager
    def _halting(self) -> Iterator[None]:
        """Closes an env that runs in real time as soon as anything fails, before the slow save."""
        try:
            yield
        except Exception:
            if self._settings.rate:
                with suppress(UnswayedError), Waiting():
                    self._agent.conditions.halt()
            raise

    def _scores(self) -> Iterable[str]:
        done, due = self._trainer.engine.updates, self._trainer.schedule.offline_updates
        return [f"cloning: update {done:,} of {due:,}"] if done < due else self._latest.values()

    def _tell(self, event: str, *details: object) -> None:
        for callback in self._callbacks:
            answer = getattr(callback, event)(*details)
            self._stop_wanted |= answer is not None and not answer

    def _stop(self, error: BaseException) -> None:
        """Saves. If a signal has come, it is taken as the cause, since it also breaks pipes."""
        try:
            self._check_signals()
        except Interrupted:
            if not self._trainer.fault:
                self._save()
                raise
        if self._folder and any(self._trainer.position().values()):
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
        return f"Saved at frame {self._trainer.tally.frames:,}. The same command resumes."

    def _save(self) -> None:
        """Writes a checkpoint, unless nothing has happened since its last one."""
        if fault := self._trainer.fault:
            raise UnswayedError(fault)
        now = self._trainer.position(), [len(rows) for rows in self._history.values()]
        if now != self._last_saved:
            self._write_checkpoint()
            self._last_saved = now

    def _between_steps(self) -> None:
        self._check_signals()
        self._share_threads()

    def _log_what_is_due(self) -> None:
        if self._trainer.buffer.full:
            return
        if self._due("train", self._settings.log_every):
            self._log_training()
        due = self.evaluation_wanted or self._due("eval", self._settings.eval_every)
        if due and self._conditions and self._trainer.collector.can_pause:
            best = self._trainer.best
            self._evaluate(choosing=True)
            if self._trainer.best is not best:
                self._write_best()
            self._budget = self._agent.budget

    def _due(self, table: str, period: int) -> bool:
        rows = self._history[table]
        last = rows[-1]["frames"] if rows else 0
        return period > 0 and self._trainer.tally.frames // period > last // period

    def _log_training(self) -> None:
        success = self._trainer.collector.recent_success()
        row, self._recorded = self._trainer.take_row() | self._recorded, {}
        if "return" in row:
            self._latest["training"] = in_short("training", row["return"], success)
        self._log("train", [row])
        self._tell("on_log", dict(row))

    def _evaluate(self, choosing: bool) -> list[Evaluation]:
        """While `choosing`, the weights become the best policy if they score higher than it."""
        self._trainer.pause()
        episodes, self.evaluation_wanted = self._settings.eval_episodes, False
        results = [
            self._evaluator(self._player, condition, episodes, self._between_steps)
            for condition in self._conditions
        ]
        for result in results:
            name, success = result.condition, SuccessRate.of(result.successes)
            self._latest[name] = in_short(name, result.mean_return, success)
        if results and self._due("eval", 1):
            position, by_name = self._trainer.position(), {r.condition: r for r in results}
            if choosing:
                self._trainer.keep_if_best(by_name[self._validation.name].mean_return)
            self._log("eval", [position | row for result in results for row in _rows(result)])
            self._tell("on_evaluation", by_name)
        return results

    def _log(self, table: str, rows: list[Row]) -> None:
        self._history[table] += rows
        if self._files:
            self._files.added(table, rows)

    def _conclude(self) -> None:
        s, folder = self._settings, self._folder
        goes_back = bool(s.stop_early and self._trainer.best)
        if goes_back:
            self._go_back_to_best()
        results = self._evaluate(choosing=not goes_back)
        if not folder:
            return
        self._save()
        self._agent.save_policy(folder.policy)
        self._write_best()  # A crash may have left one that the checkpoint does not know.
        for result in (result for result in results if result.clip):
            write_clip(folder.clip(result.condition), result.clip, result.fps)
        title = f"{s.title}, {s.preset}, seed {s.seed}"
        write_curve(folder.curve, self._history, title, self._agent.remarks)
        folder.write_status(self._final_status())

    def _go_back_to_best(self) -> None:
        s, trainer = self._settings, self._trainer
        if self._budget == s.frames:  # It was still learning, so the latest may be the best.
            where = self._validation, s.eval_episodes, self._between_steps
            trainer.keep_if_best(self._evaluator(self._player, *where).mean_return)
        assert trainer.best
        self._agent.networks.load_weights(trainer.best.weights)

    def _write_best(self) -> None:
        if self._folder and self._trainer.best:
            self._agent.save_policy(self._folder.best, best=True)

    def _final_status(self) -> Status:
        s = self._settings
        agent, best, scores = self._agent, self._trainer.best, latest_scores(self._history["eval"])
        taught = agent.evaluate_teacher() if s.teacher and scores and not s.data else None
        return Status(
            finished=True,
            updates=self._trainer.engine.updates,
            returns={name: score.mean_return for name, score in scores.items()},
            exposure=agent.conditions.exposure(),
            used=agent.used,
            teacher_return=taught.mean_return if taught else None,
            success={name: s.success for name, s in scores.items() if s.success} or None,
            teacher_success=SuccessRate.of(taught.successes) if taught else None,
            best=BestPolicy(best.frames, self._validation.name, best.mean_return) if best else None,
        )


def _rows(result: Evaluation) -> list[Row]:
    """Returns an evaluation's rows of eval.csv, without the counters."""
    successes = result.successes
    return [
        {"condition": result.condition, "episode": episode, "return": value}
        | ({"adapted": 1} if result.adapted else {})
        | result.summaries[episode]
        | ({"success": int(successes[episode])} if successes else {})
        for episode, value in enumerate(result.returns)
    ]
