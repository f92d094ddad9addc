"""Reports on runs, and measurements of trained agents."""
