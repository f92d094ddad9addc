"""Trains a student on recordings. It takes no steps, so each turn of the loop is an update."""

from unswayed.buffers.demonstrations import Demonstrations
from unswayed.envs.recorded.playback import Playback
from unswayed.training.recorded import empty_buffer, fill_for_cloning
from unswayed.training.teachers import Teacher
from unswayed.training.trainer import Trainer


class Cloner(Trainer):
    """Its `frames` are those that it has drawn for its minibatches."""

    buffer: Demonstrations

    @property
    def offline(self) -> bool:
        return True

    def learn_from(self, teacher: Teacher) -> None:
        fill_for_cloning(self.buffer, self._playback, self._networks.spec, teacher)
        self.teacher = teacher

    def step(self) -> None:
        super().step()
        self.tally.frames += self._settings.batch_size

    @property
    def _playback(self) -> Playback:
        assert isinstance(self.stepper.envs, Playback)
        return self.stepper.envs

    def _open_buffer(self) -> Demonstrations:
        spec, device = self._networks.spec, self._networks.plan.device
        return empty_buffer(self._playback.recordings, spec, self._settings, device)
