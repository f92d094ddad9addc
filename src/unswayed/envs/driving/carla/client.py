"""The official client, or an error that says how to install it."""

from unswayed.errors import UnswayedError

try:
    import carla  # type: ignore[import-not-found, import-untyped, unused-ignore]
    import carla.libcarla  # type: ignore[import-not-found, import-untyped, unused-ignore]
except ImportError as error:
    raise UnswayedError(
        f"CARLA needs the carla extra ({error}). In the clone, run: uv sync --extra carla, or "
        'pip install ".[carla]". Its client has wheels only up to Python 3.12, for x86-64 Linux '
        "and Windows."
    ) from error

__all__ = ["carla"]
