import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import noise_frames, write_video

from unswayed import UnswayedError
from unswayed.cli import main
from unswayed.envs import procgen
from unswayed.envs.control.tasks import TASKS
from unswayed.runs.folder import RunFolder, Status
from unswayed.runs.header import Config
from unswayed.sweeps import local, on_slurm, planning
from unswayed.sweeps.grid import read_sweep
from unswayed.sweeps.names import run_name

ROOT = Path(__file__).parent.parent
MANUAL = (ROOT / "docs/sweeps.md").read_text("utf-8")
PAPERS = {
    name: int(count)
    for names, count in re.findall(r"^\| (`.*\.toml`) \| (\d+)", MANUAL, re.MULTILINE)
    for name in re.findall("`(.*?)`", names)
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text):
    Path("grid.toml").write_bytes(text.encode())
    return read_sweep(Path("grid.toml"))


def test_the_manuals_example_expands():
    sweep = read("\n".join(re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)))
    assert list(sweep.runs)[:4] == [
        "sac_seed0",
        "spd_spd.dynamics_weight=0.01_seed0",
        "spd_spd.dynamics_weight=0.1_seed0",
        "sac_seed1",
    ]
    s = sweep.runs["spd_spd.dynamics_weight=0.01_seed2"]
    assert (s.env, s.method, s.spd.dynamics_weight, s.seed) == ("dmc/walker-walk", "spd", 0.01, 2)
    assert (len(sweep.runs), sweep.out, s.threads) == (9, Path("runs/grid"), 1)


@pytest.mark.parametrize(
    "text",
    [
        '[settings]\n"sac.target_rate" = 0.5\n[axes]\n"sac.hidden_size" = [8, 16]',
        "[settings.sac]\ntarget_rate = 0.5\n[axes.sac]\nhidden_size = [8, 16]",
        "\ufeffsettings.sac.target_rate = 0.5\r\naxes = { sac = { hidden_size = [8, 16] } }\r\n",
    ],
)
def test_keys_may_be_written_any_way(text):
    found = {n: (s.sac.hidden_size, s.sac.target_rate) for n, s in read(text).runs.items()}
    assert found == {"sac.hidden_size=8": (8, 0.5), "sac.hidden_size=16": (16, 0.5)}


def test_a_variant_names_its_runs_unless_the_file_does():
    runs = read('[variants.a]\n[variants.b]\nshift = 1\nname = "SPD (ours)"').runs
    assert {folder: s.name for folder, s in runs.items()} == {"a": "a", "b": "SPD (ours)"}
    assert read('settings.name = "all"\n[variants.a]').runs["a"].name == "all"
    assert read("axes.seed = [0]").runs["seed0"].name is None


def test_an_observations_key_may_hold_a_dot():
    (settings,) = read(
        '[settings]\nenv = "probes:WithJoints"\nvalue_range."wrist.cam" = [0, 2]'
    ).runs.values()
    assert settings.value_range == {"wrist.cam": (0, 2)}


def test_more_values_and_another_order_rename_nothing():
    few = read('[axes]\nenv = ["dmc/finger-spin"]\nshift = [1]\nn_step = [2]\nseed = [1]').runs
    many = read(
        '[axes]\nseed = [0, 1]\nn_step = [3, 2]\nshift = [1, 2]\nenv = ["demo/chase", '
        '"dmc/finger-spin"]'
    ).runs
    assert list(few) == ["dmc-finger-spin_n_step=2_shift=1_seed1"]
    assert few.items() < many.items()


TEXT = st.text("aA/-_=+~. é", max_size=4) | st.text(max_size=300)


@given(st.lists(st.tuples(TEXT, TEXT | st.lists(TEXT, min_size=2, max_size=3)), unique_by=repr))
def test_names_are_safe_and_distinct_on_any_file_system(places):
    names = [run_name({"variant": variant, "background": value}) for variant, value in places]
    assert len({name.lower() for name in names}) == len(places)
    assert all(re.fullmatch(r"[A-Za-z0-9][\w.=+~-]{0,200}", name, re.ASCII) for name in names)


def test_paths_that_read_alike_get_different_folders():
    runs = read('[axes]\nbackground = ["a/b", "a-b", "A-b", "a b", "../a/b"]').runs
    assert len({name.lower() for name in runs}) == 5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no runs"),
        ("[axes", "cannot read"),
        ("seed = [0, 1]", "Put it under"),
        ("[axis]\nseed = [0]", "Did you mean axes"),
        ("axes = 3", "must be a table"),
        ("out = 3\naxes.seed = [0]", "out must be"),
        ("axes.seed = 3", "must be a list"),
        ("axes.seed = []", "must be a list"),
        ("axes.seed = [0, 0]", "seed0 comes twice"),
        ("axes.seed = [0, -1]", "seed-1: setting seed"),
        ("axes.sead = [0]", "Did you mean seed"),
        ("axes.sac = [{ hidden_size = 3 }]", "use [variants.NAME]"),
        ("variants.seed = 3", "must be a table"),
        ("axes.seed = [0]\nvariants.a.seed = 1", "also an axis"),
        ("[variants.a]\n[variants.b]\nseed = 0", "a and b have the same settings"),
        (f"[axes]\nseed = {[*range(999)]}\nshift = {[*range(999)]}", "998,001 runs"),
        ('axes.method = ["spd", "spb"]', "spb: unknown method"),
        ('axes.method = ["drq"]\naxes.learner = ["sac", "ppo"]', "drq_ppo: drq changes"),
        ('axes.background = ["nowhere"]', "nowhere"),
        ('axes.env = ["dmc/walker-wlak"]', "dmc/walker-walk"),
        ('settings.device = "cuda:99"', "not available"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_before_anything_is_written(text, cause, capsys):
    Path("grid.toml").write_text(text)
    assert main(["sweep", "grid.toml"]) == 1
    assert cause in capsys.readouterr().err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("slurm.partitoin = 'gpu'", "partitoin"),
        ("slurm.time = '1:00:00'", "whole minutes"),
        ("slurm.time = 2", "as it starts"),
        ("slurm.nodes = 2", "set by the sweep"),
        ("out = 'top 5%'", "cannot log"),
    ],
)
def test_slurm_options_are_checked_before_submitting(text, cause, monkeypatch):
    pytest.importorskip("submitit")
    monkeypatch.setattr(on_slurm, "which", str)
    monkeypatch.setattr("shutil.which", str)
    monkeypatch.setattr(planning, "_bytes_per_step", lambda settings: 0)
    sweep = read(f"axes.seed = [0]\n{text}")
    with pytest.raises(UnswayedError, match=cause):
        on_slurm.Slurm(planning.plan(sweep), sweep.slurm)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("", []),
        ("slurm.wckey = 'lab'", ["--wckey=lab"]),
        ("slurm.additional_parameters.wckey = 'lab'", ["--wckey=lab"]),
    ],
)
def test_a_job_has_a_wckey_only_if_one_is_asked_for(text, flags, tmp_path, monkeypatch):
    pytest.importorskip("submitit")
    keep_script = 'cp "$1" submitted.sh; echo Submitted batch job 1'
    for tool, body in {"sbatch": keep_script, "srun": "", "squeue": ""}.items():
        Path(tool).write_text(f"#!/bin/sh\n{body}\n")
        Path(tool).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(planning, "_bytes_per_step", lambda settings: 0)
    Path("grid.toml").write_text(f"axes.seed = [0]\n{text}")
    assert main(["sweep", "grid.toml", "--backend", "slurm", "--detach"]) == 0
    assert re.findall(r"--wckey\S*", Path("submitted.sh").read_text()) == flags


def test_a_dry_run_tells_the_states_apart_and_other_settings_are_refused(capsys):
    sweep = read("settings.frames = 100\naxes.seed = [0, 1, 2, 3]")
    jobs = planning.plan(sweep)
    for job, frames in zip(jobs, (100, 40), strict=False):
        job.folder.mkdir(parents=True)
        RunFolder(job.folder).write_config(Config(sweep.runs[job.name]))
        RunFolder(job.folder).write_status(Status(finished=job is jobs[0]))
        (job.folder / "train.csv").write_text(f"frames,steps\n{frames},1\n")
    with planning.claimed(jobs):
        jobs[2].fail("no luck")
        assert main(["sweep", "grid.toml"]) == 1
        assert "another sweep" in capsys.readouterr().err
        assert main(["sweep", "grid.toml", "--dry-run"]) == 0
    assert re.findall(r"^(\w+) +(\d+)%  (.*)", capsys.readouterr().out, re.MULTILINE) == [
        ("finished", "100", "seed0"),
        ("stopped", "40", "seed1"),
        ("failed", "0", "seed2: no luck"),
        ("new", "0", "seed3"),
    ]
    assert json.loads(Path("runs/grid/sweep.json").read_text()) == {"runs": list(sweep.runs)}
    with pytest.raises(UnswayedError, match=r"seed0: .*shift is 2 there and 3 here"):
        planning.plan(read("settings = { frames = 100, shift = 3 }\naxes.seed = [0]"))


def test_a_jobs_memory_follows_its_replay():
    small, large = planning.plan(read('settings.preset = "paper"\naxes.replay_size = [1, 100_001]'))
    assert large.memory - small.memory == pytest.approx(2.1e9, rel=0.02)


def test_the_manual_lists_the_papers_files():
    shipped = {path.name for paper in ("spd", "rair") for path in ROOT.glob(f"sweeps/{paper}-*")}
    assert shipped == set(PAPERS)


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("sweeps/*.toml")))
def test_a_shipped_file_expands_and_validates(name, monkeypatch):
    for seed, part in enumerate(("train", "test")):
        write_video(Path("videos", part, "clip.mp4"), noise_frames(seed))
    # Opening two dozen simulators is slow, so their names are looked up instead.
    monkeypatch.setattr(planning, "_bytes_per_step", lambda settings: 0)
    jobs = planning.plan(read_sweep(ROOT / "sweeps" / name))
    known = {*TASKS, *procgen.TASKS, "carla/town04", "drive/highway"}
    assert {job.settings["env"] for job in jobs} <= known
    assert len(jobs) == PAPERS.get(name, len(jobs))


@pytest.mark.slow
def test_files_that_share_a_folder_agree_on_its_runs():
    runs, shared = {}, 0
    for name in (
        "spd-table-3-figures-10-11-12",
        "spd-table-1",
        "spd-figure-3",
        "rair-crop",
        "rair-grayscale",
        "rair-color-jitter",
    ):
        sweep = read_sweep(ROOT / "sweeps" / f"{name}.toml")
        for run, settings in sweep.runs.items():
            shared += sweep.out / run in runs
            assert runs.setdefault(sweep.out / run, settings) == settings
    assert shared == 180 + 4 + 2 * 80


@pytest.mark.parametrize(
    ("settings", "per_device", "take_turns"),
    [
        ('env = "probes:Beacon"', None, True),
        ('env = "probes:Beacon"', 2, False),
        ('env = "probes:Beacon"\neval_envs = 2', None, False),
        ('env = "demo/chase"', None, False),
    ],
)
def test_runs_on_what_may_be_one_robot_take_turns(settings, per_device, take_turns, monkeypatch):
    limits = []
    monkeypatch.setattr(local, "_devices_for", lambda _: ["cuda:0", "cuda:1"])
    monkeypatch.setattr(local, "Packing", limits.append)
    local.Machine(planning.plan(read(f"[settings]\n{settings}\n[axes]\nseed = [0, 1]")), per_device)
    assert limits == ([1] if take_turns else [per_device] * 2)
