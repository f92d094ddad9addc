"""The methods and learners by name, and which of them go together."""

from pydantic import ValidationError

from unswayed.errors import UnswayedError, unknown
from unswayed.learners.base import Learner
from unswayed.learners.ppo import PPO
from unswayed.learners.sac import SAC
from unswayed.learners.td3 import TD3
from unswayed.nn.observations import Spec
from unswayed.objectives.base import Objective
from unswayed.objectives.curl import CURL
from unswayed.objectives.drac import DrAC, UCBDrAC
from unswayed.objectives.pad import PAD
from unswayed.objectives.rair import RAIR
from unswayed.objectives.regularisers import RAD, SVEA, DrQ, Plain
from unswayed.objectives.soda import SODA
from unswayed.objectives.spd import SPD
from unswayed.own_code import find_class, is_own
from unswayed.settings.fields import Settings, explain
from unswayed.settings.section import Section

LEARNERS: dict[str, type[Learner]] = {"sac": SAC, "td3": TD3, "ppo": PPO}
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


def find_method(name: str) -> type[Objective]:
    if is_own(name):
        return find_class(name, Objective)
    if name not in METHODS:
        raise unknown("method", name, [*METHODS, "module:Class"])
    return METHODS[name]


def method_settings(method: type[Objective], settings: Settings) -> Section:
    """A built-in method's group of settings. A user's class gets `options`, checked by it."""
    if not is_own(settings.method):
        groups = (group for _, group in settings if type(group) is method.Settings)
        return next(groups, Section())
    try:
        return method.Settings.model_validate(settings.options)
    except ValidationError as error:
        raise explain(error, method.Settings.model_fields, prefix="options.") from None


def refusal(method: type[Objective], settings: Settings) -> str | None:
    """Why the method makes no sense with these settings, if it doesn't."""
    s, on_policy = settings, LEARNERS[settings.learner].on_policy
    if method.needs == "critic" and on_policy:
        return (
            f"{s.method} changes how a Q function is fitted to its target, and {s.learner} has "
            "none. Use --learner sac or td3, or --method drac, which regularises ppo."
        )
    if method.needs == "heads" and not on_policy:
        return (
            f"{s.method} regularises an on-policy learner's action distribution and state value, "
            f"which {s.learner} does not have. Use --learner ppo, or --method drq."
        )
    if method is Plain and s.augmentation:
        return "--method none augments nothing. For the plain learner on augmented frames, use rad."
    if s.options and not is_own(s.method):
        return f"options are for a method of your own, and {s.method} has its settings by name."
    return None


def check_actions(learner: str, spec: Spec) -> None:
    if spec.discrete and not LEARNERS[learner].takes_discrete:
        raise UnswayedError(
            f"{learner} follows its critic's gradient with respect to the action, so it needs "
            "continuous actions, and this env's are discrete. Use --learner ppo."
        )
