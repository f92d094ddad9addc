"""Envs that are not ours: Gymnasium ids, factories and instances."""
