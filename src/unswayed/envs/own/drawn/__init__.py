"""Draws a user's MuJoCo env with our renderer. Its modules need MuJoCo Warp."""
