"""Draws MuJoCo models with no OpenGL, for the built-in tasks and for a user's own."""
