"""What is shown behind and around a task: backgrounds, footage and its fingerprints."""
