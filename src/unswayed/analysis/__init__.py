"""Measurements of trained agents."""
