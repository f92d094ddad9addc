"""Recordings in the place of an env, so that a policy is trained and scored on them as on any."""
