"""The families of envs, behind one protocol. Nothing in this package imports torch."""
