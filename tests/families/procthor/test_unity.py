"""procthor/v0: the real Controller against a stand-in, and the rules on real recordings."""

import gzip
import json
import shutil
import threading

import numpy as np
import psutil
import pytest
import Xlib.display
from ai2thor.build import COMMIT_ID

from kinitro.errors import EnvironmentFault, UsageError
from tests.families.procthor import family
from tests.families.procthor.family import FOLDER, RECORDINGS, VERBS, act, item, modules, play
from tests.support.families import open_env, start

Task = modules.rules.Task


@pytest.fixture
def control(tmp_path, monkeypatch):
    """The folder through which the stand-in is told to misbehave."""
    for name, value in family.stand_in_for_unity(tmp_path).items():
        monkeypatch.setenv(name, value)
    return tmp_path


@pytest.fixture
def env(control):
    apple = item("apple", "Apple_1", 2, 0.4, bottom=0.94)
    objects = [
        item("counter", "Countertop_I_6x2", 2, 0.31, children=[apple]),
        item("fridge", "Fridge_1", 7, 0.4),
        item("lamp", "Floor_Lamp_5", 0.5, 3.5),
    ]
    (control / "house.json").write_text(json.dumps(family.two_rooms(objects)))
    env = open_env(FOLDER, "v0", houses=control / "house.json", image_size="64x48", depth=True)
    yield env
    env.close()


def test_the_expert_does_all_six_through_the_real_controller(env, control):
    for seed, verb in enumerate(VERBS):
        env.options = env.options.model_copy(update={"task": verb})
        episode = play(env, seed)
        assert episode.last.success, episode.metrics
        assert episode.metrics["task_type"] == verb
        assert episode.metrics["spl"] > 0.9
    sent = (control / "actions").read_text().split()
    assert sent.count("GetScenesInBuild") == 1, "one Unity serves every episode"
    assert set(modules.unity._ACTIONS.values()) <= set(sent)


def test_pictures_matrices_and_motion_agree_with_unitys_frame(env):
    episode = start(env, 3, images=True)
    before = episode.observe()
    episode.step(act(base_vel=(1, 0.5, 2), look=0.5))
    seen = episode.observe()
    assert seen.proprio["base_vel"] == pytest.approx([1, 0.5, 2])
    assert seen.proprio["camera_pitch"][0] == pytest.approx(before.proprio["camera_pitch"][0] + 0.1)
    assert seen.rgb["ego"][[0, -1], 0].tolist() == [[0, 0, 200], [0, 200, 0]]
    pose, inverse = np.array(seen.cam_extrinsics["ego"]), np.linalg.inv(seen.cam_intrinsics["ego"])
    for row, column in (47, 0), (30, 63):
        point = (
            pose[:3, 3] + pose[:3, :3] @ inverse @ (column, row, 1) * seen.depth["ego"][row, column]
        )
        assert point[2] == pytest.approx(0, abs=1e-4)


def test_a_blocked_agent_still_turns_and_a_far_target_is_out_of_reach(env, control):
    episode = start(env, 0)
    env.world.move(modules.agent.Pose(7, 2.4, -np.pi / 2, 0))
    (control / "refuse").write_text("TeleportFull")
    episode.step(act("open", base_vel=(1, 0, 0.1)))
    seen = episode.observe()
    assert seen.proprio["base_vel"] == pytest.approx([0, 0, 0.1])
    assert seen.extra["interaction"] == "failed"
    assert "OpenObject" not in (control / "actions").read_text()


@pytest.mark.parametrize(
    ("fault", "action", "message"),
    [
        ("crash", "start", "exited with status -9 during starting"),
        ("crash", "TeleportFull", "exited with status -9 during TeleportFull"),
        ("hang", "TeleportFull", "hung for 2 s during TeleportFull"),
    ],
)
def test_a_lost_unity_is_killed_and_replaced(env, control, monkeypatch, fault, action, message):
    children, threads = set(psutil.Process().children()), set(threading.enumerate())
    (control / fault).write_text(action)
    with monkeypatch.context() as patch, pytest.raises(EnvironmentFault, match=message):
        patch.setattr(
            modules.unity_process.UnityProcess, "step_seconds", 2 if fault == "hang" else 60
        )
        start(env, 0)
    assert set(psutil.Process().children()) <= children
    for thread in set(threading.enumerate()) - threads:
        thread.join(30)
        assert not thread.is_alive()
    (control / fault).unlink()
    assert play(env, 0).last.success


@pytest.mark.parametrize(
    ("action", "message"),
    [("CreateHouse", "cannot build the house"), ("GetInteractablePoses", "no task is possible")],
)
def test_what_unity_refuses_is_never_played(env, control, action, message):
    (control / "refuse").write_text(action)
    with pytest.raises(EnvironmentFault, match=message):
        start(env, 0)


def test_the_cloud_build_needs_no_display(control, monkeypatch):
    monkeypatch.delenv("DISPLAY")
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("KINITRO_UNITY")
    name = f"thor-CloudRendering-{COMMIT_ID}"
    (folder := control / ".ai2thor/releases" / name).mkdir(parents=True)
    (control / "unity").rename(folder / name)
    env = open_env(FOLDER, "v0", image_size=32)
    start(env, 0)
    env.close()
    assert "ChangeQuality" in (control / "actions").read_text()


@pytest.mark.skipif(not shutil.which("Xvfb"), reason="Xvfb is not installed")
def test_without_a_display_it_runs_its_own(env, control, monkeypatch):
    monkeypatch.delenv("DISPLAY")
    children = set(psutil.Process().children())
    start(env, 0)
    display = Xlib.display.Display((control / "display").read_text())
    assert display.screen().root_depth == 24
    assert "GLX" in display.list_extensions()
    display.close()
    env.close()
    assert set(psutil.Process().children()) <= children


def test_without_unity_the_error_names_the_command(control, monkeypatch):
    monkeypatch.delenv("KINITRO_UNITY")
    monkeypatch.setattr(modules.unity_process, "_RELEASES", [str(control)])
    with pytest.raises(UsageError, match="`kinitro env build procthor --build-arg UNITY=1`"):
        open_env(FOLDER, "v0")


def recording(name):
    return json.loads(gzip.decompress((RECORDINGS / f"{name}.json.gz").read_bytes()))["metadata"]


@family.needs_samples
@pytest.mark.parametrize(
    ("name", "task", "done"),
    [
        ("pickup_mug", Task("pickup", "Mug"), "...x."),
        ("pickup_mug", Task("pickup", "Cup"), "...x."),
        ("pickup_mug", Task("pickup", "Apple"), ".x..."),
        ("open_fridge", Task("open", "Fridge"), "...x."),
        ("open_fridge", Task("close", "Fridge"), "xxx.x"),
        ("open_fridge", Task("close", "Apple"), "....."),
        ("look_in_light_book", Task("toggle_on", "DeskLamp"), "x..........x."),
        ("look_in_light_book", Task("toggle_off", "DeskLamp"), ".xxxxxxxxxx.x"),
        ("place_cooled_in_apple_counter_top", Task("place", "Apple", "Fridge"), "...x...."),
        ("place_cooled_in_apple_counter_top", Task("place", "Apple", "CounterTop"), "xx...xx."),
    ],
)
def test_the_rules_on_real_recordings(name, task, done):
    verdicts = [task.is_done(modules.unity.facts_in(event)) for event in recording(name)]
    assert "".join(".x"[verdict] for verdict in verdicts) == done


@family.needs_samples
def test_the_camera_matrix_on_a_real_recording():
    """Unity also records where the hand is in the camera's frame."""
    for event in recording("look_in_light_book"):
        pose, hand = np.array(modules.unity.extrinsics_in(event)), event["heldObjectPose"]
        x, y, z = (hand["localPosition"][axis] for axis in "xyz")
        expected = [hand["position"][axis] for axis in "xzy"]
        assert (pose @ (x, -y, z, 1))[:3] == pytest.approx(expected, abs=1e-3)


@pytest.mark.proof
def test_on_real_unity():
    try:
        env = open_env(FOLDER, "v0", depth=True)
    except UsageError as error:
        pytest.skip(str(error))
    try:
        assert start(env, 0, images=True).observe().rgb["ego"].std() > 5
        assert sum(play(env, seed).last.success for seed in range(12)) >= 6
    finally:
        env.close()
