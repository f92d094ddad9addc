"""The methods by name, and which learners each goes with."""

from pydantic import ValidationError
from torch import nn

from unswayed.errors import UnswayedError, unknown
from unswayed.objectives.base import Objective
from unswayed.objectives.curl import CURL
from unswayed.objectives.drac import DrAC, UCBDrAC
from unswayed.objectives.pad import PAD
from unswayed.objectives.rair import RAIR
from unswayed.objectives.regularisers import RAD, SVEA, DrQ, Plain
from unswayed.objectives.soda import SODA
from unswayed.objectives.spd import SPD
from unswayed.own_code import find_class, is_own
from unswayed.policies.policy import LEARNERS
from unswayed.settings.fields import RECORDED, Settings, explain
from unswayed.settings.section import Section

METHODS: dict[str, type[Objective]] = {
    "spd": SPD,
    "rair": RAIR,
    "none": Plain,
    "rad": RAD,
    "drq": DrQ,
    "curl": CURL,
    "soda": SODA,
    "pad": PAD,
    "svea": SVEA,
    "drac": DrAC,
    "ucb-drac": UCBDrAC,
}


def find_method(settings: Settings) -> type[Objective]:
    """Returns the class of the run's method, and refuses one that cannot run as it is set up."""
    name = settings.method
    if not (is_own(name) or name in METHODS):
        raise unknown("method", name, [*METHODS, "module:Class"])
    method = find_class(name, Objective) if is_own(name) else METHODS[name]
    if reason := _refusal(method, settings):
        raise UnswayedError(reason)
    for augmentation in settings.own_augmentations:
        find_class(augmentation, nn.Module)
    return method


def not_named(what: str, name: str) -> UnswayedError:
    """The error for a saved run that needs code of the user's which was not named."""
    return UnswayedError(
        f"this run's {what} is {name!r}, and loading imports only code that you name. "
        f"If you trust it, name it with --{what}, or with Agent.load(path, {what}=...)."
    )


def method_not_named(s: Settings) -> UnswayedError:
    """The error for a saved run that cannot build its method without the user's code."""
    if not is_own(s.method):
        return not_named("augmentation", " ".join(s.own_augmentations))
    also = f" Name its augmentation too: {' '.join(s.own_augmentations)}."
    return UnswayedError(f"{not_named('method', s.method)}{also if s.own_augmentations else ''}")


def method_settings(method: type[Objective], settings: Settings) -> Section:
    """A built-in method's group of settings. A user's class gets `options`, checked by it."""
    if not is_own(settings.method):
        groups = (group for _, group in settings if type(group) is method.Settings)
        return next(groups, Section())
    try:
        return method.Settings.model_validate(settings.options)
    except ValidationError as error:
        raise explain(error, method.Settings.model_fields, prefix="options.") from None


def _refusal(method: type[Objective], settings: Settings) -> str | None:
    """Why the method makes no sense with these settings, if it doesn't."""
    s, on_policy = settings, LEARNERS[settings.learner].on_policy
    if s.teacher and s.learner != "dagger":
        return f"a student imitates its teacher by dagger, not {s.learner}. Leave --learner out."
    if s.learner == "dagger" and not s.teacher:
        return "dagger imitates a teacher. Use `unswayed distill`, or name one with --teacher."
    if reason := _refusal_of_recordings(s) or _refusal_of_rate(s):
        return reason
    if s.from_state and s.teacher:
        return "a student acts on pixels, so it goes with neither from_state nor preset teacher."
    if s.from_state and (s.test_background or s.test_weather):
        return "a run from state sees no scenery, so it has no test scenery. Test its student."
    if s.from_state and method is not Plain:
        return f"{s.method} works on frames, and a run from state has none. Use --method none."
    if method.needs == "critic" and on_policy:
        return (
            f"{s.method} changes how a Q function is fitted to its target, and {s.learner} has "
            "none. Use --learner sac or td3, or --method drac, which regularises ppo."
        )
    if method.needs == "heads" and not (on_policy or s.teacher):
        return (
            f"{s.method} regularises an on-policy learner's action distribution and state value, "
            f"which {s.learner} does not have. Use --learner ppo, or --method drq."
        )
    if method is Plain and s.augmentation:
        return "--method none augments nothing. For the plain learner on augmented frames, use rad."
    if s.options and not is_own(s.method):
        return f"options are for a method of your own, and {s.method} has its settings by name."
    return None


def _refusal_of_recordings(s: Settings) -> str | None:
    if s.teacher == RECORDED and not s.data:
        return f"the teacher {RECORDED} stands for a data set's actions. Name one with --data."
    if s.demos and s.teacher and s.start_from:
        return "a run with --demos begins by making a clone of its own. Leave --start-from out."
    if s.demos and s.teacher:
        return "--demos is for learning from reward, with `unswayed train`. To clone, give --data."
    if s.demos and (s.learner not in ("sac", "td3") or s.from_state):
        return (
            f"demonstrations go into the replay of td3 or sac, which act on pixels with continuous "
            f"actions, and this run's learner is {s.learner}. To clone them, use `unswayed distill "
            "--data`."
        )
    return None


def _refusal_of_rate(s: Settings) -> str | None:
    if s.rate and s.data:
        return "a clone takes no steps, so it has no rate. Give --rate when you evaluate it."
    if s.rate and LEARNERS[s.learner].on_policy:
        return (
            f"{s.learner} stops acting while it learns, so it cannot keep a --rate. Use sac or td3."
        )
    if s.rate and s.engine.compile == "on":
        return "torch's compiler cannot work beside a thread that acts, so --rate goes without it."
    if s.rate and s.num_envs > 1:
        return f"--rate paces one env, and this run has {s.num_envs}. Give --num-envs 1."
    return None
