"""The trainer, the collector, evaluation and callbacks."""
