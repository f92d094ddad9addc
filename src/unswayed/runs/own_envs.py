"""The envs of a run that are not ours."""

from contextlib import ExitStack

from unswayed.envs.own.choice import Choice
from unswayed.envs.own.ids import imports_code, is_object
from unswayed.envs.own.opening import check_first_frames, open_batch
from unswayed.envs.own.sources import Envs, Source
from unswayed.errors import UnswayedError
from unswayed.scenery.backgrounds import Background
from unswayed.settings.fields import Settings

EVAL_STEPS = 10_000


class OwnEnvs:
    """Opens a user's envs by their names in the settings, and imports none that were not named."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.sources = settings, dict[str, Source]()
        self._choices: dict[Source, Choice] = {}
        self._opened: list[Envs] = []

    def can_open(self, env_id: str) -> bool:
        return env_id in self.sources or not (is_object(env_id) or imports_code(env_id))

    def open(self, env_id: str, background: Background, count: int, training: bool) -> Envs:
        s, source = self._settings, self._source(env_id)
        if source not in self._choices:
            self._choices[source] = Choice(source, s.observe, s.read_as, s.value_range)
        own_limit = getattr(source.look().spec, "max_episode_steps", None) or 0
        batch = open_batch(
            source,
            self._choices[source],
            background,
            count,
            training,
            s.action_repeat,
            s.episode_steps,
        )
        batch.metadata["most_steps"] = max(EVAL_STEPS, own_limit, s.episode_steps or 0)
        self._opened.append(batch)
        check_first_frames(batch, s.value_range, str(background) != "none")
        return batch

    def close(self) -> None:
        with ExitStack() as closing:  # Each is closed, even if another fails to.
            for source in self.sources.values():
                closing.callback(source.close)
            for batch in self._opened:
                closing.callback(batch.close)
            self._opened = []

    def _source(self, env_id: str) -> Source:
        if self.can_open(env_id):
            return self.sources.setdefault(env_id, Source(env_id))
        role = "env" if env_id == self._settings.env else "test_env"
        if is_object(env_id):
            raise UnswayedError(
                f"this run used an env of your own. Pass it: Agent.load(path, {role}=...), "
                "or name a function that builds it with --env MODULE:FACTORY."
            )
        raise UnswayedError(
            f"this run's {role} is {env_id!r}, and a checkpoint alone imports no code. If you "
            f"trust it, name it again with --env, or with Agent.load(path, {role}=...)."
        )
