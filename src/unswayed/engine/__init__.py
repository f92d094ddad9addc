"""Runs an update: an ordered list of stages on one minibatch."""
