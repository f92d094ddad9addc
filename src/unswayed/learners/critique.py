"""Lets a teacher's critics judge its student's actions, and learn from the student's steps.

Imitation weighs all errors alike. The critics know which of them lose reward, and which actions
are safe for a policy that sees as little as the student does.
"""

from dataclasses import replace

from unswayed.engine.stages import Batch, Loss, Penalty, Reading, Stage, View
from unswayed.learners.state_sac import StateSAC

BATCH_SIZE = 128


def criticised(stages: list[Stage], teacher: StateSAC, weight: float) -> list[Stage]:
    """Adds the teacher's critics to a student's stages, of which one is called `student`."""

    def climb(batch: Batch) -> Loss:
        action, state = batch.shared["output"].clamp(-1, 1), teacher.latent(batch.views["now"])
        value = batch.mean(teacher.q_value(state, action, teacher.scale_and_atoms()[1]))
        return Loss(-weight * value, {"value": value})

    penalty = Penalty("critique", climb)
    critic, *_ = teacher.stages(Reading.of(View()))
    return [
        *(stage.plus(penalty) if stage.name == "student" else stage for stage in stages),
        replace(critic, batch_size=BATCH_SIZE, cameras=False),
    ]
