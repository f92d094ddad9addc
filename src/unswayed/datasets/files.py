"""Says which file of a data set cannot be read, and why."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unswayed.errors import UnswayedError

COPY_AGAIN = "Copy or download the data set again."
_LFS_POINTER = b"version https://git-lfs"


def fault(file: Path, episode: int | None, cause: str, fix: str = COPY_AGAIN) -> UnswayedError:
    """Returns the error for a file. `cause` goes on from its name, as in "is missing"."""
    where = "" if episode is None else f"episode {episode}: "
    return UnswayedError(f"{where}{file} {cause}. {fix}")


@contextmanager
def reading(file: Path, episode: int | None, *failures: type[Exception]) -> Iterator[None]:
    """Turns a library's `failures` on a file into an error that names it."""
    if not file.is_file():
        raise fault(file, episode, "is missing")
    failures = OSError, ValueError, *failures
    try:
        yield
    except PermissionError as error:
        raise fault(file, episode, "may not be read", "Change its permissions.") from error
    except failures as error:
        with file.open("rb") as opened:
            if opened.read(len(_LFS_POINTER)) == _LFS_POINTER:
                fix = "Run `git lfs pull` in the data set's folder."
                raise fault(file, episode, "is only a Git LFS pointer", fix) from error
        reason = str(getattr(error, "strerror", None) or error).partition("\n")[0].rstrip(".")
        raise fault(file, episode, f"is damaged ({reason})") from error
