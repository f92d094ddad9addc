"""What the fork server imports once, to spare each run some seconds. None of it starts CUDA."""

import signal
from importlib import import_module

from unswayed.training.interrupts import STOP_SIGNALS

# It must outlive a signal to the whole process group, to report how its children ended.
for number in STOP_SIGNALS:
    signal.signal(number, signal.SIG_IGN)
for module in (
    "unswayed.agent",
    "unswayed.envs.control.batch",
    "unswayed.sweeps.processes",
    "matplotlib.figure",
    "torch._dynamo",
):
    import_module(module)
