"""Finds what breaks a policy, by playing the same episodes under changes to its cameras."""
