"""Policies: what turns observations into actions, and their export."""
