"""Runs a grid of settings: on this machine, on Slurm or on Ray."""
