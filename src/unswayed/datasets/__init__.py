"""Recorded episodes in LeRobot's formats: reading, checking and writing them."""
