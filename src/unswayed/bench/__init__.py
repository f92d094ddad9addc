"""Speed measurements, each beside its reference."""
