"""`unswayed distill`"""

from unswayed.cli import train
from unswayed.settings.fields import FROM_STATE

DISTILL = train.Command(
    "distill",
    "Train a teacher from the simulator's state, or take the one that --teacher names, and then a "
    "student that imitates it from pixels while the scenery changes. The same command on the same "
    "folder resumes.",
    defaults={"teacher": FROM_STATE},
    examples=[
        "--env dmc/walker-walk",
        "--env Reacher-v5 --test-background photos videos/",
        "--env dmc/walker-walk --teacher runs/first/teacher --seed 1",
        "--env my_env.py:make --teacher policy.onnx",
        "--data recordings/",
    ],
    learning={
        "--teacher POLICY": "state trains one. Or give a run folder, a policy file, an ONNX file "
        "or file.py:function",
        "--data FOLDER": "clone the actions of a LeRobot data set, with no env",
        "--vary CHANGE...": "what training changes in some of its episodes",
        "--overlay NAME": "what the student's scenery is drawn from: textures, photos, or your "
        "videos or images",
    },
)


def main(arguments: list[str]) -> None:
    train.main(arguments, DISTILL)
