"""Networks and augmentations."""
