"""What `preview` and `doctor` look at before a run."""
