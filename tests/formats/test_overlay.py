import shutil
from pathlib import Path

import av
import numpy as np
import pytest

import kinitro
from kinitro.errors import KinitroError, UsageError
from kinitro.host.showing.overlay import HAND_COLOUR, PATH_COLOURS, Overlay
from kinitro.miner import Action, Observation
from kinitro.prediction import CHUNK_NOTE, EPISODE_POINTS, KEPT_POINTS, NoteTaker
from kinitro.runs.drawing import Mark, captioned, marked, projection
from kinitro.worker.filming import Reel
from tests.formats.rigs import format_of, spec_of
from tests.miner.tools import actor_for, kit
from tests.reports.made_up import command
from tests.support.commands import ROOT, served
from tests.support.policies import PolicyServer

BALL = Path(__file__).with_name("ball")
START, GOAL = np.array([-0.1, -0.05, 0.05]), np.array([0.1, 0.05, 0])
RED, BLUE, PATH = (255, 0, 0), (0, 0, 255), PATH_COLOURS["ee_pos"]
PROMPT = "[Touch] the blue café {ball}"
FORMAT = format_of(rotation="none", gripper=None, slots=8, replan=1)


def by_poses(obs, episode):
    """Only an eighth of each prediction is played."""
    return FORMAT.decode(np.linspace(obs.proprio["ee_pos"], GOAL, 9)[1:], obs, episode.spec)


def by_twists(_obs, _episode):
    """One chunk, which the episode's end cuts short."""
    twist = [*(GOAL - START) / 12 / 0.05, 0, 0, 0]
    return [Action(continuous={"ee_twist": twist}) for _ in range(12)]


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    folder = shutil.copytree(BALL, tmp_path_factory.mktemp("project") / "ball")
    for name in ("requirements.txt", "Dockerfile"):
        shutil.copy(ROOT / "environments/metaworld" / name, folder)
    with served(folder, "--slots", 1) as worker:
        yield kinitro.RuntimeOptions("url", urls=[worker.url])


@pytest.fixture(scope="module")
def run(runtime, tmp_path_factory):
    with kit(act=by_poses) as poses, kit(act=by_twists) as twists:
        return kinitro.evaluate(
            "ball",
            [f"poses={poses.url}", f"twists={twists.url}"],
            episodes=1,
            max_steps=3,
            action_timeout=60,
            options={"prompt": PROMPT},
            runtime=runtime,
            out=tmp_path_factory.mktemp("run"),
        )


def frames_of(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def pixels(frame, colour):
    found = np.argwhere(np.abs(frame.astype(int) - colour).max(2) < 90)
    assert len(found), f"nothing is {colour}"
    return found


@pytest.mark.parametrize("entrant", ["poses", "twists"])
@pytest.mark.parametrize("camera", ["fixed", "wrist"])
@pytest.mark.parametrize("size", [None, "480x300"], ids=["enlarged", "rendered again"])
def test_the_dot_is_on_the_hand_and_the_path_ends_on_the_goal(run, runtime, entrant, camera, size):
    view = {"entrant": entrant, "cameras": [camera], "size": size, "runtime": runtime}
    plain, drawn = (kinitro.replay(run, overlay=each, **view) for each in (False, True))
    assert not drawn.undrawn
    pairs = [*zip(frames_of(plain.path), frames_of(drawn.path), strict=True)]
    assert len(pairs) == 4
    for before, after in pairs:
        hand, goal = pixels(before, RED).mean(0), pixels(before, BLUE).mean(0)
        assert pixels(after, HAND_COLOUR).mean(0) == pytest.approx(hand, abs=1.5)
        assert len(pixels(after, PATH)) > 20
        # Only the path has green in it. Video blurs the rest of its colour into the goal's blue.
        path = np.argwhere(after[: len(before), :, 1] > 140)
        farthest = path[((path - hand) @ (goal - hand)).argmax()]
        assert farthest == pytest.approx(goal, abs=2.5)
        assert len(pixels(after, RED)) > len(pixels(before, RED)) / 2


def test_the_run_records_the_prompt_and_still_verifies(run, runtime):
    assert kinitro.Run(run.folder).plan.families["ball"].options["prompt"] == PROMPT
    assert all(CHUNK_NOTE in run.actions(position)[0]["extra"] for position in (0, 1))
    assert kinitro.verify(run, runtime=runtime).passed
    with pytest.raises(UsageError, match="the prompt that the policy had"):
        kinitro.replay(run, options={"prompt": "Another."}, runtime=runtime)


def test_the_command_puts_the_prompt_under_the_cameras(run, runtime):
    printed = command("replay", run.folder, "--overlay", "--runtime", "url", "--url", *runtime.urls)
    assert printed.strip().endswith("-overlay.mp4")
    frame, cameras = frames_of(printed.strip())[0].astype(int), np.zeros((216, 576, 3), np.uint8)

    def difference(text):
        return np.abs(frame - captioned(cameras, text))[216:].mean()

    assert difference(PROMPT) < difference(PROMPT.replace("blue", "red")) / 2


LENS = Observation(
    rgb={"eye": np.zeros((10, 20, 3), np.uint8)},
    cam_intrinsics={"eye": [[10, 0, 9.5], [0, 10, 4.5], [0, 0, 1]]},
    cam_extrinsics={"eye": np.eye(4).tolist()},
)


def drawn(*points):
    canvas, matrix = np.zeros((90, 100, 3), np.uint8), projection(LENS, "eye", 100, 90)
    return marked(canvas, matrix, [Mark(np.array(points, float), PATH)])


def test_a_point_stays_in_the_middle_of_its_pixel_when_the_picture_is_stretched():
    # Column 14 and row 2 become columns 70 to 74 and rows 18 to 26.
    assert pixels(drawn([0.45, -0.25, 1]), PATH).mean(0).tolist() == [22, 72]


def test_what_is_behind_the_camera_is_not_mirrored_into_view():
    assert not drawn([0.1, 0, -1], [0.2, 0.1, -1]).any()
    columns = pixels(drawn([0.2, 0, 1], [0.2, 0, -1e4]), PATH)[:, 1]
    assert (columns.min() > 50, columns.max()) == (True, 99)


@pytest.mark.parametrize("width", [8, 256])
def test_any_text_makes_a_strip_of_one_size(width):
    picture = np.zeros((64, width, 3), np.uint8)
    texts = ["", "é", "è", "word " * 20_000, "W" * 999, "a\n" * 50, "\0\x1b[2J\u202e日本"]
    strips = [captioned(picture, text) for text in texts]
    assert len({strip.shape for strip in strips}) == 1
    assert width == 8 or (strips[1] != strips[2]).any()


def recorded(extra):
    """An episode whose every action carries `extra`, and what its overlay leaves out."""
    actor, action = actor_for(BALL), {"continuous": {"ee_twist": [0] * 6}, "extra": extra}
    with PolicyServer(lambda *_: {"actions": [action] * 2}) as server:
        limits = {"max_timesteps": 2, "action_timeout": 60}
        result = actor.evaluate(0, base_url=server.url, record=True, use_images=False, **limits)
    assert "error" not in result
    return result["extra"]


@pytest.mark.parametrize(
    "path",
    [
        "far",
        {"ee_pos": []},
        {"ee_pos": [[0, 0]]},
        {"ee_pos": [[0, 0, None]]},
        {"ee_pos": [[0, 0, "1"]]},
        {"ee_pos": [[0, 0, 1e300]]},
        {"ee_pos": [[0, 0, 0]] * 1025},
        {"\x1b" * 9000: [[0, 0, 0]]},
    ],
    ids=lambda path: ascii(path)[:30],
)
def test_a_bad_path_is_named_and_changes_no_trajectory(path):
    extra = recorded({"predicted_path": path})
    assert extra["trajectory_sha256"] == recorded({})["trajectory_sha256"]
    assert len(str(extra["actions"])) < 400
    overlay = Overlay(spec_of(), extra["actions"])
    hashes = {"opening_sha256": "", "closing_sha256": ""}
    reel = Reel(frames=[], control_hz=1, next_step=None, success=False, **hashes)
    overlay.picture(reel, LENS, 0, None)
    assert "in place of a predicted_path" in overlay.undrawn[0]
    assert "no 'ee_pos'" in overlay.undrawn[1]


def test_a_policy_cannot_write_the_runs_note_itself():
    first, second = recorded({CHUNK_NOTE: {"steps": 9, "junk": "x" * 9999}})["actions"]
    assert first["extra"] == {CHUNK_NOTE: {"steps": 2}}
    assert "extra" not in second


def test_paths_are_thinned_and_an_episode_keeps_only_so_many():
    notes, path = NoteTaker(spec_of().action), np.linspace(START, GOAL, 40).tolist()
    chunks = [[Action(extra={"predicted_path": {"ee_pos": path}})] for _ in range(1600)]
    for step, chunk in enumerate(chunks):
        notes.mark(chunk, step)
    kept = [chunk[0].extra[CHUNK_NOTE].get("paths", {}).get("ee_pos", []) for chunk in chunks]
    assert (len(kept[0]), kept[0][0], kept[0][-1]) == (KEPT_POINTS, path[0], path[-1])
    assert EPISODE_POINTS - KEPT_POINTS < sum(map(len, kept)) <= EPISODE_POINTS
    assert "50,000 points" in chunks[-1][0].extra[CHUNK_NOTE]["problem"]


def test_an_edited_note_is_a_clear_error():
    with pytest.raises(KinitroError, match="damaged: steps"):
        Overlay(spec_of(), [{"extra": {CHUNK_NOTE: {"steps": 0}}}])
