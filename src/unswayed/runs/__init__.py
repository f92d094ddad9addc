"""A run from start to end: the loop, evaluation, logs and checkpoints."""
