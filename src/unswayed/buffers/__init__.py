"""Where experience waits between the envs and the engine."""
