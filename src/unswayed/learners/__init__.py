"""Reinforcement learning algorithms. Each supplies stages and a policy."""
