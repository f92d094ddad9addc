"""Every setting of a run, the presets, and how they combine. Nothing here imports torch."""
