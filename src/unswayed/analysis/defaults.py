"""The settings' defaults as data, so that reading runs does not import torch.

After changing a setting or adding a method, run: python -m unswayed.analysis.defaults
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

FILE = Path(__file__).with_suffix(".json")


@cache
def recorded() -> dict[str, Any]:
    return json.loads(FILE.read_text("utf-8"))


def current() -> dict[str, Any]:
    """Each setting's default, and which group of settings each learner and method reads."""
    from unswayed.settings.fields import Settings
    from unswayed.training.methods import LEARNERS, METHODS

    settings = Settings()
    groups = {name: name for name in LEARNERS} | {
        name: group
        for name, method in METHODS.items()
        for group, values in settings
        if type(values) is method.Settings
    }
    return {"settings": settings.model_dump(mode="json"), "groups": groups}


if __name__ == "__main__":
    FILE.write_text(json.dumps(current(), indent=1) + "\n", "utf-8")
