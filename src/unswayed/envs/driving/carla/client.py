"""The official client, or an error that says how to install it."""

from unswayed.errors import UnswayedError, lacking

try:
    import carla  # type: ignore[import-not-found, import-untyped, unused-ignore]
    import carla.libcarla  # type: ignore[import-not-found, import-untyped, unused-ignore]
except ImportError as error:
    raise UnswayedError(
        "CARLA's client has wheels only up to Python 3.12, for x86-64 Linux and Windows. There, "
        + lacking("carla", error)
    ) from error

__all__ = ["carla"]
