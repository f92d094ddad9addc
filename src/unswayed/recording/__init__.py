"""Plays any policy, and writes its episodes as a LeRobot data set."""
