import psutil
import pytest

from unswayed.memory import available_memory


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_an_enclosing_cgroup_counts(line, file, tmp_path):
    used = psutil.Process().memory_info().rss
    files = {
        "proc/self/cgroup": f"3:cpu:/other\n{line}\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
        f"sys/fs/cgroup/{file}": f"{used + 10**8}\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_memory(tmp_path) == pytest.approx(10**8, rel=0.1)
