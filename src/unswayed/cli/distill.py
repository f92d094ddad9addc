"""`unswayed distill`"""

from unswayed.cli import train
from unswayed.settings.fields import FROM_STATE

DISTILL = train.Command(
    "distill",
    "Train a teacher from the simulator's state, or take the one that --teacher names, and then a "
    "student that imitates it from pixels while the scenery changes. The same command on the same "
    "folder resumes.",
    defaults={"teacher": FROM_STATE},
)


def main(arguments: list[str]) -> None:
    train.main(arguments, DISTILL)
