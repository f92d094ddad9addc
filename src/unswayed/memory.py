"""How much memory this process may still take."""

from pathlib import Path

import psutil


def available_memory(root: Path = Path("/")) -> int:
    """In bytes. Under Slurm or in a container, a cgroup allows less than the machine has free."""
    room = [psutil.virtual_memory().available]
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        file = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers)
        for group in (Path(path), *Path(path).parents) if file else ():
            limit = Path(f"{root}/sys/fs/cgroup/{controllers}{group}/{file}")
            if limit.exists() and (text := limit.read_text().strip()).isdigit():
                room.append(int(text) - psutil.Process().memory_info().rss)
    return max(0, min(room))
