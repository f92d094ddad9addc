"""Other people's policies: an ONNX file, a function, or an object with `predict`."""

from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self

import numpy as np

from unswayed.envs.own.failures import blaming
from unswayed.envs.protocol import Envs
from unswayed.errors import UnswayedError
from unswayed.own_code import PICKLES, import_named, is_own
from unswayed.policies.foreign_actions import checked_actions
from unswayed.policies.foreign_inputs import Feeder
from unswayed.policies.foreign_models import Function, Model, Predictor


class ForeignPolicy:
    """Plays one batch of envs at a time. Open it again for a batch that runs in between.

    A policy that declares its inputs gets the observation fitted to them. Any other gets one env's
    own observation at a time, or on a built-in env what `unswayed.make` gives.

    What a file cannot say is assumed as for Stable-Baselines3. Pictures keep their values from 0
    to 255, also as floats. An action that comes straight from a tanh, as that of an exported SAC
    actor does, is scaled from [-1, 1] to the env's bounds. Any other is clipped to them.
    """

    def __init__(self, model: Model, frame_stack: int = 3) -> None:
        self._model, self._feeder = model, Feeder(model, frame_stack)
        self._envs: Envs | None = None
        self.name = model.name
        self.about = model.about
        """The metadata of one of our exports, such as its `action_repeat`. Otherwise empty."""

    @classmethod
    def open(cls, given: str | PathLike[str] | object, frame_stack: int = 3) -> Self:
        """Takes an ONNX file, `module:NAME`, `file.py:NAME`, or what such a name stands for.

        On a built-in env, a policy that declares no inputs gets the last `frame_stack` frames.
        """
        if not isinstance(given, str | PathLike):
            named = given if hasattr(given, "__qualname__") else type(given)
            return cls(_model(f"{named.__module__}:{named.__qualname__}", given), frame_stack)
        name = fspath(given)
        suffix = Path(name).suffix.lower()
        if suffix == ".onnx":
            from unswayed.policies.foreign_onnx import OnnxModel  # It imports ONNX Runtime.

            return cls(OnnxModel(Path(name).expanduser()), frame_stack)
        if suffix in PICKLES:
            raise UnswayedError(
                f"{name} is a pickle, which can run any code as it loads, so we never open one. "
                "Export the policy with torch.onnx.export, and name the .onnx file. Or load it in "
                f'a file of your own, as by model = PPO.load("{name}") in mine.py, and name '
                "mine.py:model, or a function there that takes an observation and gives an action."
            )
        if not is_own(name):
            raise UnswayedError(
                f"{name} is no policy. Name a run folder, a checkpoint, a policy file, an .onnx "
                "file, module:function or file.py:function."
            )
        with blaming(f"the policy {name}", "load"):
            found = import_named(name)
        return cls(_model(name, found), frame_stack)

    def stack(self, frame_stack: int) -> None:
        """Changes the `frame_stack` of `open`. Call it before `act`."""
        self._feeder = Feeder(self._model, frame_stack)

    def check_repeat(self, action_repeat: int | None) -> None:
        """Refuses another action repeat than the one that it was exported with."""
        if (repeat := self.about.get("action_repeat")) and repeat != action_repeat:
            raise UnswayedError(
                f"the policy {self.name} holds each action for {repeat} frames. "
                f"Give --action-repeat {repeat}."
            )

    def act(self, envs: Envs, raw: Any, began: np.ndarray) -> np.ndarray:
        """Returns an action for each env, in the env's units.

        Call it once for each observation, in order. `raw` is the batch's newest, and `began` marks
        the envs in which that is an episode's first.
        """
        space, began, own = envs.single_action_space, np.array(began, bool), envs.own_observations()
        if envs is not self._envs:
            self._model.check(space)
            self._feeder.fit(envs, own, raw)
            self._envs = envs
        observations = self._feeder.feed(own, raw, began)
        with blaming(f"the policy {self.name}", "run"):
            outputs = self._model.run(observations, began, space)
        return checked_actions(self.name, outputs, space)

    @property
    def sees_our_frames(self) -> bool:
        """Whether `act` has given it the batch's frames, and not only the env's own observation."""
        return self._feeder.reads_batch

    def state(self) -> dict[str, Any]:
        """Returns its frame stacks and its recurrent state, as tensors and JSON values."""
        return {"stacks": self._feeder.state(), "memory": self._model.state()}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Goes back to a `state`. The next `act` takes the observation that followed it."""
        self._feeder.restore(state["stacks"])
        self._model.restore(state["memory"])


def _model(name: str, given: Any) -> Model:
    if isinstance(given, type):
        raise UnswayedError(f"the policy {name} is a class. Give an instance of it.")
    if callable(getattr(given, "predict", None)):
        return Predictor(name, given)
    if callable(given):
        return Function(name, given)
    raise UnswayedError(
        f"the policy {name} is of type {type(given).__name__}. It must be a function that takes an "
        "observation and gives an action, or an object with a method predict."
    )
