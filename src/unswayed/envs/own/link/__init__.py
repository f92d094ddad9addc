"""Runs a user's env in another interpreter, and speaks to it over standard input and output."""
