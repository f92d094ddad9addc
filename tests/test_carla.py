"""CARLA, against a stand-in. UNSWAYED_CARLA=host:port adds the tests that need a real server."""

import ast
import csv
import gc
import inspect
import json
import os
import signal
import socket
import subprocess
import sys
import time
import weakref
from contextlib import closing
from functools import partial
from math import cos, dist, radians, sin
from pathlib import Path
from typing import get_args

import numpy as np
import psutil
import pytest

carla = pytest.importorskip("carla")

import carla_stand_in as stand_in  # noqa: E402
from carla_stand_in import Server, read_paint  # noqa: E402

import unswayed  # noqa: E402
from unswayed.cli import main  # noqa: E402
from unswayed.envs.driving.carla import Carla, front  # noqa: E402
from unswayed.envs.driving.carla.sensors import Pictures  # noqa: E402
from unswayed.envs.driving.simulator import (  # noqa: E402
    CAMERA_YAWS,
    SPOTS,
    Place,
    VehicleControl,
)
from unswayed.envs.driving.weather import CLIMATES, Weather  # noqa: E402
from unswayed.errors import SimulatorLost, UnswayedError  # noqa: E402
from unswayed.settings.envs import CarlaSettings  # noqa: E402

SETTINGS = CarlaSettings(host="stand-in.invalid", port=2345, traffic_port=8765, timeout=0.02)
PATIENT = SETTINGS.model_copy(update={"timeout": 5.0})
COAST, FULL_THROTTLE = VehicleControl(0.0, 0.0, 0.0), VehicleControl(0.0, 1.0, 0.0)
CLEAR, STORM = Weather(60.0, 10.0, 0.1, 0.0), Weather(30.0, 200.0, 1.0, 0.9)


@pytest.fixture
def server(monkeypatch):
    return Server().install(monkeypatch)


@pytest.fixture
def simulator(server):
    with closing(Carla(SETTINGS, 8)) as simulator:
        simulator.reset(0, 0)
        yield simulator


def assert_current(simulator, server, rain=0):
    (picture,) = simulator.draw()
    assert read_paint(picture) == [(server.frame, yaw, rain) for yaw in CAMERA_YAWS]


def is_camera(sensor):
    return sensor.type_id == "sensor.camera.rgb"


def layout(cars):
    return [car._position for car in cars]


def looks(cars):
    return [(car.type_id, car.attributes.get("color")) for car in cars]


def stubbed_members(name):
    stubs = Path(carla.__file__).parent.glob("*.pyi")
    nodes = [node for stub in stubs for node in ast.parse(stub.read_text("utf-8")).body]
    classes = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
    members, todo = {}, [name]
    while todo:
        if node := classes.get(todo.pop()):
            members = {m.name: m for m in node.body if isinstance(m, ast.FunctionDef)} | members
            todo += map(ast.unparse, node.bases)
    return members


def test_the_stand_in_has_the_clients_names_and_signatures(server, simulator):
    world = server.clients[0].get_world()
    library = world.get_blueprint_library()
    blueprint = library.find("vehicle.audi.a2")
    examples = [
        *(server.clients[0], world, world.get_snapshot(), stand_in.ActorSnapshot(server.our_car)),
        *(library, blueprint, blueprint.get_attribute("color"), stand_in.Response("")),
        *(server.our_car, server.of_type("sensor.*")[0], server.traffic_managers[8765]),
        *(stand_in.Image(0, b""), stand_in.CollisionEvent(0, (0, 0, 0))),
    ]
    assert {type(example) for example in examples} == set(stand_in.STAND_INS)
    for example in examples:
        kind = type(example).__name__
        stubs, real = stubbed_members(kind), getattr(carla.libcarla, kind, carla.command.Response)
        public = [name for name in dir(example) if not name.startswith("_")]
        for name in [*public, *(["__init__"] if kind == "Client" else [])]:
            assert hasattr(real, name), (kind, name)
            stub, member = stubs[name], getattr(example, name)
            is_property = "property" in map(ast.unparse, stub.decorator_list)
            assert inspect.ismethod(member) != is_property, (kind, name)
            if not is_property:
                theirs = [argument.arg for argument in stub.args.args[1:]]
                ours = inspect.signature(member).parameters
                required = [p for p in ours.values() if p.default is p.empty]
                assert list(ours) == theirs[: len(ours)], (kind, name)
                assert len(required) >= len(theirs) - len(stub.args.defaults), (kind, name)


def test_numpy_scalars_never_reach_the_client(server):
    with closing(Carla(SETTINGS, np.int64(8))) as simulator:
        with pytest.raises(TypeError):
            server.traffic_managers[8765].set_random_device_seed(np.uint32(1))
        simulator.set_weather(0, Weather(*np.float32(STORM)))
        simulator.reset(np.int64(0), np.uint32(2**32 - 1))
        simulator.tick(0, VehicleControl(*np.float32([0.5, 1, 0])))
        simulator.pose(0, "town", np.int64(1), np.int64(2))


def test_the_world_is_set_up_as_the_task_says(server, simulator):
    assert (server.town, server.clients[0]._address) == ("Town04", ("stand-in.invalid", 2345))
    assert server.settings.synchronous_mode
    assert server.settings.fixed_delta_seconds == 0.05
    assert server.our_car.type_id == "vehicle.audi.a2"
    for camera in server.of_type("sensor.camera.rgb"):
        assert camera._position == pytest.approx((1.6, 0, 1.7))
        assert (camera.parent, camera.attributes["fov"]) == (server.our_car, "60")
    picture = simulator.draw()
    assert (picture.shape, picture.dtype) == ((1, 3, 8, 40), np.uint8)
    assert_current(simulator, server)


def test_a_loaded_town04_is_not_loaded_again(server):
    server.town = "Town04"
    server.settings.no_rendering_mode = True
    with closing(Carla(SETTINGS, 8)):
        assert server.loads == 0
        assert not server.settings.no_rendering_mode


def test_500_resets_load_the_map_once_and_leave_the_actor_count_flat(server, simulator):
    server.delays = lambda sensor, frame: []
    starts = set()
    for seed in range(500):
        simulator.reset(0, seed)
        assert len(server.actors) == 1 + 6 + 10
        starts.add((*server.our_car._position[:2], server.our_car._yaw))
        assert all(abs(y) <= 40 for _, y, _ in layout(server.other_cars))
        assert "vehicle.yamaha.yzf" not in dict(looks(server.other_cars))
    assert (server.loads, len(server.clients)) == (1, 1)
    assert starts == {(x, 0, -90) for x in (5, 8.5, 12, 15.5)}


def test_traffic_follows_the_seed_and_the_traffic_manager_drives_it(server, simulator):
    def traffic(seed):
        simulator.reset(0, seed)
        return layout(server.other_cars), looks(server.other_cars)

    first, other, again = traffic(7), traffic(8), traffic(7)
    assert first == again != other
    assert {port: manager._seed for port, manager in server.traffic_managers.items()} == {8765: 7}
    simulator.tick(0, COAST)
    assert all(car._speed > 0 for car in server.other_cars)
    del server.actors[server.other_cars[0].id]  # As the Traffic Manager does with a stuck car.
    assert traffic(7) == first


def test_reset_settles_the_car_and_clears_old_collisions(server, simulator):
    for _ in range(30):
        simulator.tick(0, VehicleControl(0.2, 1.0, 0.0))
    server.hits = {server.frame + ticks: [(900, 0, 0)] for ticks in range(1, 20)}
    server.delays = lambda sensor, frame: [0] if is_camera(sensor) else [0, 22]
    simulator.tick(0, COAST)
    simulator.reset(0, 1)
    assert server.our_car._falling <= 0
    for _ in range(25):
        assert simulator.tick(0, COAST) == pytest.approx((0, 0, 0, False, False), abs=1e-3)


def test_a_car_that_never_settles_is_an_error(server, simulator):
    server.on_change = partial(setattr, server.our_car, "_falling", 5)
    with pytest.raises(SimulatorLost, match="does not come to rest"):
        simulator.reset(0, 1)


@pytest.mark.parametrize(
    ("x", "y", "yaw", "expected"),
    [
        (8.5, -50, -90, (1, 0, False, False)),
        (9.5, -50, -30, (0.5, 1, False, False)),
        (6.75, -50, 90, (-1, 1.75, False, False)),
        (17.5, -50, -90, (1, 2, True, False)),
        (3.0, -50, -90, (1, 2, True, False)),
        (8.5, 13, -90, (1, 0, False, False)),
        (103.25 - 94.75 * cos(radians(30)), -200 - 94.75 / 2, -60, (1, 0, False, False)),
        (103.25 - 94.75 * cos(radians(56)), -200 - 94.75 * cos(radians(34)), -34, (1, 0, 0, 1)),
    ],
    ids=["along", "across", "back", "shoulder", "left", "under the bridge", "bend", "end"],
)
def test_a_tick_is_measured_on_the_road(server, simulator, x, y, yaw, expected):
    car = server.our_car
    car._position, car._yaw, car._speed, car._move = (x, y, 0.0), yaw, 1.0, lambda seconds: None
    tick = simulator.tick(0, COAST)
    assert (tick.speed, tick.offset) == pytest.approx(expected[:2], abs=0.06)
    assert (tick.off_road, tick.end_of_road) == expected[2:]


def test_the_line_between_two_lanes_is_road_all_through_the_bend(server, simulator):
    car = server.our_car
    car._move = lambda seconds: None
    for angle in np.linspace(0, 0.9, 200).tolist():
        car._position = (103.25 - 93 * cos(angle), -200 - 93 * sin(angle), 0.0)
        tick = simulator.tick(0, COAST)
        assert (tick.offset, tick.off_road) == (pytest.approx(1.75, abs=0.01), False)


def test_full_throttle_straight_ahead_leaves_the_road_in_the_bend(server):
    with closing(unswayed.make("carla/town04", size=8, carla=SETTINGS.model_dump())) as env:
        env.reset(seed=0)
        ends = (False, False)
        while not any(ends):
            _, reward, *ends, _ = env.step(np.float32([0, 1]))
        x, y, _ = server.our_car._position
        assert (ends, reward > 1) == ([True, False], True)
        assert dist((x, y), (103.25, -200)) == pytest.approx(100.6, abs=0.7)
    assert not server.actors


def test_pictures_carry_the_current_tick_under_late_doubled_and_reordered_callbacks(server):
    random = np.random.default_rng(0)
    with closing(Carla(PATIENT, 8)) as simulator:
        simulator.reset(0, 0)
        server.delays = lambda *_: [float(random.uniform(0, 0.01)), 0.015, int(random.integers(4))]
        for _ in range(12):
            before = server.frame
            simulator.tick(0, FULL_THROTTLE)
            simulator.tick(0, FULL_THROTTLE)
            assert_current(simulator, server)
            assert_current(simulator, server)
            assert server.frame == before + 2


def test_a_picture_that_is_not_drawn_may_be_dropped(server, simulator):
    last = server.frame + 4
    server.delays = lambda sensor, frame: [0] * (frame == last)
    for _ in range(4):
        simulator.tick(0, FULL_THROTTLE)
    assert_current(simulator, server)
    assert server.frame == last


def test_a_dropped_picture_gives_the_next_tick_on_all_cameras(server, simulator):
    camera, dropped = server.of_type("sensor.camera.rgb")[3], server.frame + 1
    server.delays = lambda *datum: [0] * (datum != (camera, dropped))
    server.hits = {dropped + 1: [(5, 0, 0)]}
    simulator.tick(0, FULL_THROTTLE)
    assert_current(simulator, server)
    assert server.frame == dropped + 1
    assert simulator.tick(0, COAST).impulse == 5


def test_a_silent_camera_is_a_loss_and_never_a_stale_picture(server, simulator):
    camera = server.of_type("sensor.camera.rgb")[0]
    server.delays = lambda sensor, frame: [0] * (sensor is not camera)
    simulator.tick(0, COAST)
    with pytest.raises(SimulatorLost, match="a camera sent no picture"):
        simulator.draw()
    assert not server.actors


def test_pictures_that_nobody_draws_are_not_kept():
    pictures = Pictures(8)
    images = [stand_in.Image(frame, bytes(256)) for frame in range(100)]
    for image in images:
        pictures.receive(0, image)
    held = [weakref.ref(image) for image in images]
    del images, image
    assert not any(reference() for reference in held)
    assert sum(map(len, pictures._bytes)) == 256


def test_late_and_doubled_collisions_count_once_on_their_own_tick(server):
    with closing(Carla(PATIENT, 8)) as simulator:
        simulator.reset(0, 0)
        server.hits = {server.frame + 2: [(3, 4, 0), (0, 0, 2)], server.frame + 3: [(3, 4, 0)]}
        server.delays = lambda sensor, frame: [0.15] if is_camera(sensor) else [0.005, 1]
        assert [simulator.tick(0, COAST).impulse for _ in range(4)] == [0, 7, 5, 0]


def test_a_collision_later_than_the_pictures_counts_on_the_next_tick(server, simulator):
    server.hits = {server.frame + 1: [(3, 4, 0)]}
    server.delays = lambda sensor, frame: [0 if is_camera(sensor) else 1]
    assert [simulator.tick(0, COAST).impulse for _ in range(3)] == [0, 5, 0]


@pytest.mark.parametrize(
    ("name", "expected"), [("changing", (70, 70, 70, 0)), ("dbc", (80, 0, 0, 40))]
)
def test_rain_wets_the_road_except_in_dbcs_weather(server, simulator, name, expected):
    simulator.set_weather(0, CLIMATES[name].at(np.zeros(4), seconds=0))
    simulator.reset(0, 0)
    w = server.weather
    shown = w.precipitation, w.precipitation_deposits, w.wetness, w.wind_intensity
    assert shown == pytest.approx(expected)


def test_weather_reaches_the_next_picture_and_leaves_the_dynamics(server, simulator):
    def drive(weather):
        simulator.set_weather(0, weather)
        simulator.reset(0, 3)
        assert_current(simulator, server, round(100 * weather.rain))
        return [simulator.tick(0, VehicleControl(0.1, 1.0, 0.0)) for _ in range(20)]

    assert drive(CLEAR) == drive(STORM)
    shown = server.weather
    assert (shown.sun_altitude_angle, shown.sun_azimuth_angle, shown.cloudiness) == (30, 200, 100)
    simulator.set_weather(0, CLEAR)
    simulator.tick(0, COAST)
    assert_current(simulator, server, rain=0)


def test_a_pose_is_fixed_by_place_and_spot_and_dressed_by_looks(server, simulator):
    states = set()
    for place in get_args(Place):
        for spot in range(SPOTS):
            seen = []
            for weather, seed in ((CLEAR, 0), (STORM, 1), (STORM, 0)):
                simulator.set_weather(0, weather)
                simulator.pose(0, place, spot, seed)
                assert_current(simulator, server, round(100 * weather.rain))
                seen.append(
                    (layout([server.our_car, *server.other_cars]), looks(server.other_cars))
                )
            assert seen[0] == seen[2]
            assert seen[0][0] == seen[1][0]
            assert seen[0][1] != seen[1][1]
            assert len(server.other_cars) >= 3
            assert (server.our_car._position[2] > 10) == (place == "bridge")
            assert simulator.tick(0, COAST)[:4] == pytest.approx((0, 0, 0, False), abs=1e-3)
            states.add(server.our_car._position)
    assert len(states) == 3 * SPOTS


@pytest.mark.parametrize("end", ["close", "garbage", "failed build", "busy port"])
def test_the_world_is_left_as_it_was_found(server, end):
    server.town = "Town04"
    server.add_foreign_car(5.0, 0.0)
    found = server.borrowed()
    if end == "failed build":
        server.refuses = lambda blueprint: blueprint.id == "sensor.other.collision"
        with pytest.raises(UnswayedError, match="invalid actor description"):
            Carla(SETTINGS, 8)
    elif end == "busy port":
        server.busy_ports = {8765}
        with pytest.raises(UnswayedError, match=r"8765.*--carla\.traffic-port"):
            Carla(SETTINGS, 8)
    else:
        simulator = Carla(SETTINGS, 8)
        simulator.reset(0, 0)
        assert all(now != then for now, then in zip(server.borrowed(), found, strict=True))
        if end == "close":
            simulator.close()
            simulator.close()
        else:
            del simulator
            gc.collect()
    assert server.borrowed() == found


def test_after_close_only_a_reset_connects_again(server, simulator):
    simulator.close()
    assert server.settings.max_culling_distance == 70  # From before the map was loaded.
    with pytest.raises(SimulatorLost, match="reset"):
        simulator.draw()
    simulator.reset(0, 0)
    assert_current(simulator, server)
    assert (server.loads, len(server.actors)) == (1, 17)


def test_actors_of_a_crashed_run_are_removed(server, simulator):
    foreign, old = server.add_foreign_car(), set(server.actors)
    with closing(Carla(SETTINGS, 8)):
        assert old & set(server.actors) == {foreign.id}
        with pytest.raises(SimulatorLost, match="not found"):
            simulator.tick(0, COAST)


@pytest.mark.parametrize("during", ["tick", "reset", "pose", "draw"])
def test_a_dead_server_is_a_loss_and_a_reset_reconnects(server, simulator, during):
    arguments = {"tick": (0, COAST), "reset": (0, 1), "pose": (0, "town", 0, 0), "draw": ()}
    server.delays = lambda sensor, frame: []
    simulator.tick(0, COAST)
    server.dies_at = server.frame + 1
    with pytest.raises(SimulatorLost, match=r"stand-in.invalid:2345.*Restart.*repeat the command"):
        getattr(simulator, during)(*arguments[during])
    assert server.waited <= 2 * SETTINGS.timeout
    with pytest.raises(SimulatorLost, match="no CARLA server"):
        simulator.reset(0, 0)
    server.restart()
    simulator.reset(0, 0)
    assert_current(simulator, server)


def test_closing_waits_once_for_a_dead_server(server, simulator):
    server.alive = False
    simulator.close()
    assert server.waited == SETTINGS.timeout


def test_with_no_server_the_error_says_how_to_start_one():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        port, started = reserved.getsockname()[1], time.monotonic()
        with pytest.raises(
            UnswayedError, match=rf"127.0.0.1:{port}.*CarlaUE4.sh.*={port}"
        ) as raised:
            Carla(CarlaSettings(host="127.0.0.1", port=port, connect_timeout=0.2), 8)
    assert time.monotonic() - started < 20
    assert "time-out of 200ms" in str(raised.value)
    assert CarlaSettings().connect_timeout + front.SPARE_SECONDS < 30


def test_a_missing_client_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "carla.py").write_text("raise ImportError('not here')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UnswayedError, match=r"3\.12.*carla extra.*not here.*run: .*carla"):
        Carla(SETTINGS, 8)


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_a_client_that_crashes_or_hangs_is_a_loss(tmp_path, monkeypatch, fault):
    report = tmp_path / "report"
    monkeypatch.setattr(
        front, "make_session", partial(stand_in.session_on_own_server, report, fault)
    )
    with closing(Carla(SETTINGS, 8)) as simulator:
        simulator.reset(0, 0)
        worker = psutil.Process(int(report.read_text().split()[1]))
        if os.name == "posix":
            worker.send_signal(signal.SIGINT)
        assert simulator.tick(0, FULL_THROTTLE).speed > 0
        assert [yaw for _, yaw, _ in read_paint(simulator.draw()[0])] == list(CAMERA_YAWS)
        simulator._call_timeout = 1 if fault == "hang" else 30
        with pytest.raises(SimulatorLost, match={"crash": "crashed", "hang": "no answer"}[fault]):
            simulator.reset(0, 1)
        assert not worker.is_running()


@pytest.mark.parametrize("end", ["raise ValueError", "os._exit(9)"], ids=["exception", "kill"])
def test_the_world_is_tidied_however_the_program_ends(tmp_path, end):
    program = f"""
import functools, os, sys, carla_stand_in
from unswayed.envs.driving.carla import front
front.make_session = functools.partial(carla_stand_in.session_on_own_server, sys.argv[1], None)
simulator = front.Carla(front.CarlaSettings(host="stand-in.invalid"), 8)
simulator.reset(0, 0)
print(open(sys.argv[1]).read(), flush=True)
{end}
"""
    report = tmp_path / "report"
    command = [sys.executable, "-c", program, str(report)]
    # The worker shares standard error, so this waits for it too.
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, timeout=60)
    assert done.stdout.startswith(b"borrowed"), done.stderr
    assert report.read_text().startswith("tidy")


def stored_transitions(agent):
    """Their paint before and after, and whether any is terminal."""
    batch = agent.trainer.buffer.minibatch(400, ["now", "next"])
    now, after = (next(iter(batch.observations[when].values())) for when in ("now", "next"))
    paints = [[read_paint(stack[-3:].numpy())[0] for stack in when] for when in (now, after)]
    return set(zip(*paints, strict=True)), bool((batch.discount == 0).any())


def test_evaluation_waits_for_the_training_episode_and_puts_its_weather_back(server, monkeypatch):
    from probes import tiny_agent

    monkeypatch.setattr("unswayed.envs.driving.task.EPISODE_TICKS", 48)
    small = {"render_size": 12, "frame_size": 12, "method": "none", "warmup_steps": 100}
    weathers = {"weather": "clear", "test_weather": ["storm"], "eval_episodes": 1, "eval_every": 40}
    rains = set()
    server.on_change = lambda: rains.add(round(server.weather.precipitation))
    with tiny_agent("carla/town04", **small, **weathers, carla=SETTINGS.model_dump()) as agent:
        agent.learn(80)
        transitions, _ = stored_transitions(agent)
    assert max(rains) >= 85
    # One is due at frame 40 and another at 80, each in the middle of an episode.
    evaluations = [(row["frames"], row["condition"]) for row in agent.history["eval"]]
    assert evaluations == [(48, "clear"), (48, "storm")]
    last = agent.history["train"][-1]
    assert (last["episodes"], last["cut_episodes"]) == (1, 0)
    assert len(transitions) == 20
    assert {(now[2], after[2], after[0] - now[0]) for now, after in transitions} == {(0, 0, 4)}
    assert len(server.clients) == 1


def test_train_lose_the_server_resume_and_evaluate(server, tmp_path, capsys):
    def reopened():
        server.restart()
        server.town = "Town04"
        server.add_foreign_car()
        return server.borrowed()

    run = tmp_path / "run"
    train = """train --env carla/town04 --frames 96 --warmup-steps 8 --device cpu --batch-size 4
        --render-size 24 --frame-size 24 --shift 1 --replay-size 100 --updates-per-step 0.25
        --encoder.channels 4 --encoder.strides 2 2 --sac.hidden-size 16 --spd.hidden-size 16
        --eval-episodes 1 --eval-every 0 --carla.host stand-in.invalid --carla.timeout 0.02"""
    train = [*train.split(), "--out", str(run)]

    server.dies_at = 23 + 4 * 15 + 2  # After setting up and settling, within the 16th step.
    assert main(train) == 1
    assert "repeat the command" in capsys.readouterr().err
    assert main(train) == 1
    assert "no CARLA server" in capsys.readouterr().err

    reopened()
    with unswayed.Agent.load(run, device="cpu") as saved:
        transitions, any_terminal = stored_transitions(saved)
        assert (saved.frames, len(transitions), any_terminal) == (60, 15, False)

    found = reopened()
    assert main(train) == 0
    assert "Resuming from frame 60" in capsys.readouterr().out
    assert server.borrowed() == found
    with (run / "train.csv").open() as file:
        *_, last = csv.DictReader(file)
    assert (last["frames"], last["episodes"], last["cut_episodes"]) == ("96", "0", "1")
    assert int(last["updates"]) > 0

    evaluate = ["eval", str(run), "--weather", "storm", "--carla-port", "2400", "--json"]
    assert main([*evaluate, "--device", "cpu"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["condition"], len(result["returns"])) == ("storm", 1)
    assert server.clients[-1]._address == ("stand-in.invalid", 2400)
    assert server.borrowed() == found


@pytest.fixture
def real_server():
    if not (address := os.environ.get("UNSWAYED_CARLA")):
        pytest.skip("needs a CARLA server, named by UNSWAYED_CARLA=host:port")
    if os.environ.get("PYTEST_XDIST_WORKER"):
        pytest.skip("a server has one world, so run these with -n0")
    host, _, port = address.rpartition(":")
    return CarlaSettings(host=host, port=int(port))


def test_real_server_drives(real_server):
    with closing(Carla(real_server, 84)) as simulator:
        for seed in range(4):
            simulator.reset(0, seed)
            first, at_rest = simulator.draw(), simulator.tick(0, COAST)
            assert at_rest == pytest.approx((0, 0, 0, False, False), abs=0.3)
            ticks = [simulator.tick(0, FULL_THROTTLE) for _ in range(60)]
            assert max(tick.speed for tick in ticks) > 2
            assert first.shape == (1, 3, 84, 420)
            assert all(view.std() > 5 for view in np.split(first, 5, axis=-1))
            assert (simulator.draw() != first).any()


def test_real_server_poses_in_any_weather(real_server):
    with closing(Carla(real_server, 84)) as simulator:
        for place in get_args(Place):
            for spot in range(SPOTS):
                pictures = []
                for weather in (CLEAR, STORM):
                    simulator.set_weather(0, weather)
                    simulator.pose(0, place, spot, 0)
                    pictures.append(simulator.draw().astype(int))
                assert np.abs(np.subtract(*pictures)).mean() > 3
                assert simulator.tick(0, COAST) == pytest.approx((0, 0, 0, False, False), abs=0.3)


def test_real_server_is_left_as_it_was_found(real_server):
    def state():
        client = carla.Client(real_server.host, real_server.port)
        client.set_timeout(real_server.timeout)
        world = client.get_world()
        world.wait_for_tick(real_server.timeout)
        return str(world.get_settings()), str(world.get_weather()), len(world.get_actors())

    Carla(real_server, 84).close()  # Loading the map replaces the actors.
    found = state()
    with closing(Carla(real_server, 84)) as simulator:
        for seed in range(20):
            simulator.reset(0, seed)
    assert state() == found
