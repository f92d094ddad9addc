"""The families of envs, by the prefix of their ids."""

from unswayed.envs.control.family import Control
from unswayed.envs.driving.family import Driving
from unswayed.envs.family import Family
from unswayed.envs.own.family import Own
from unswayed.envs.procgen import Procgen
from unswayed.envs.recorded.family import Recorded, as_cloning
from unswayed.settings.fields import Settings, validate
from unswayed.settings.resolution import Values, merge, resolve

FAMILIES: dict[str, type[Family]] = {
    "demo": Control,
    "dmc": Control,
    "procgen": Procgen,
    "drive": Driving,
    "carla": Driving,
    "data": Recorded,
}


def family_of(env: str) -> type[Family]:
    """Any id that is not of a family above is the user's own."""
    prefix, slash, _ = env.partition("/")
    return FAMILIES.get(prefix, Own) if slash and ":" not in env else Own


def settings_for(*layers: Values, discrete: bool = False) -> Settings:
    """Resolves named values over the defaults of their env's family and over their preset."""
    named = as_cloning(merge(*layers))
    family = family_of(validate(named).env)
    return resolve(named, family.name, family.defaults | ({"learner": "ppo"} if discrete else {}))
