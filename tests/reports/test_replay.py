import shutil

import av
import numpy as np
import pytest

import kinitro
from kinitro.errors import KinitroError, UsageError
from kinitro.host.showing.replay import replay
from kinitro.runs.entries import entries_of
from kinitro.runs.picking import pick, worth_watching
from kinitro.runs.video import encoding
from tests.reports.made_up import command, edit, made_up_run
from tests.runs.editing import edit_metadata, edit_toy


@pytest.fixture(scope="module")
def run(runtime, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return kinitro.evaluate("easel", ["expert", "idle"], episodes=2, runtime=runtime, out=folder)


@pytest.fixture
def watch(run, runtime, tmp_path):
    def watch(episode, run=run, **keywords):
        out = tmp_path / "out" / "vidéo: 1.mp4"
        return replay(run, episode, entrant="expert", runtime=runtime, out=out, **keywords)

    return watch


@pytest.fixture
def copy(run, tmp_path):
    return kinitro.Run(shutil.copytree(run.folder, tmp_path / "copy"))


def frames_of(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def steps_shown(frames):
    return [round(int(frame[-5, -5, 1]) / 20) for frame in frames]


def test_it_shows_every_step_as_the_policy_saw_it(watch):
    video = watch("easel/slide#1")
    frames = frames_of(video.path)
    assert steps_shown(frames) == list(range(10))
    assert frames[0].shape == (31 * 6, 45 * 6, 3)
    assert frames[3][10, 10] == pytest.approx([255, 0, 0], abs=6)
    assert frames[3][-10, 10] == pytest.approx([0, 60, 0], abs=6)
    assert video.caveat is None


def test_the_command_films_the_first_failure_and_names_no_seed(run, easel, tmp_path):
    printed = command(
        *("replay", run.folder, "slide", "--runtime", "url", "--url", easel.url, "--out", tmp_path)
    )
    [path] = tmp_path.iterdir()
    assert (printed.strip(), path.name) == (str(path), "2-idle-easel-slide-0.mp4")
    with av.open(path) as container:
        assert container.metadata["title"] == "easel/slide#0 (idle)"
    for seed in (run.plan.seed, run.plan.scene_seed(run.plan.slot(0))):
        assert str(seed).encode() not in path.read_bytes()


def test_any_size_and_camera_even_an_odd_one(watch):
    [*_, last] = frames_of(watch("slide#0", size="101x75", cameras=["top,front"]).path)
    assert last.shape == (76, 202, 3)
    assert last[-5, [90, 190]] == pytest.approx(np.array([[0, 180, 200], [0, 180, 0]]), abs=6)
    [first, *_] = frames_of(watch("slide#0", size=64, options={"depth": "true"}).path)
    assert first[32, 96] == pytest.approx([127] * 3, abs=4)


def test_a_family_without_those_options_is_scaled(toy_worker, tmp_path):
    toy = kinitro.RuntimeOptions("url", urls=[toy_worker.url])
    run = kinitro.evaluate("toy/reach", "expert", episodes=1, runtime=toy, out=tmp_path)
    video = replay(run, size="60x20", cameras=["eye"], runtime=toy)
    assert frames_of(video.path)[0].shape == (20, 60, 3)
    with pytest.raises(UsageError, match="Did you mean 'eye'"):
        replay(run, cameras=["eyes"], runtime=toy)


def test_a_single_step_shows_before_and_after_for_two_seconds(watch):
    path = watch("riddle#0").path
    assert steps_shown(frames_of(path)) == [0, 1]
    with av.open(path) as container:
        assert container.duration / av.time_base == pytest.approx(2)


def test_large_frames_come_in_several_reels_that_join_up(watch):
    assert steps_shown(frames_of(watch("slide#0", size="1280x720").path)) == list(range(10))


def test_a_reel_is_bounded_and_survives_another_call_in_between(easel):
    scene = {"env_id": "easel/slide", "seed": 5, "options": {"image_size": 1024}}
    scene["actions"] = [{"continuous": {"move": [0.5]}}] * 4
    first = easel.call("film", **scene)
    assert (len(first["frames"]), first["next_step"]) == (3, 3)
    easel.evaluate("easel/slide", policy="expert", options=scene["options"])
    second = easel.call("film", **scene, start=3)
    assert (len(second["frames"]), second["next_step"]) == (2, None)
    assert second["opening_sha256"] == first["closing_sha256"]
    assert second["closing_sha256"] == easel.call("replay", **scene)["extra"]["trajectory_sha256"]


@pytest.mark.parametrize(
    ("episode", "sql", "keywords", "words"),
    [
        ("slide#0", "UPDATE episodes SET seed = seed + 1", {}, "trajectory hash differs"),
        ("slide#0", "UPDATE episodes SET success = 0", {}, "outcome differs"),
        ("slide#0", "DELETE FROM actions", {}, "actions of easel/slide#0 are gone"),
        ("slide#0", "", {"options": {"slope": 1.01}}, "an option given with -o"),
        ("drift#0", "", {}, "not the stored episode"),
    ],
)
def test_another_trajectory_leaves_no_video(watch, copy, tmp_path, episode, sql, keywords, words):
    edit(copy, sql)
    with pytest.raises(KinitroError, match=words):
        watch(episode, copy, **keywords)
    assert not list(tmp_path.glob("out/*"))


def test_what_the_hash_cannot_vouch_for_says_so(watch, copy):
    video = watch("brittle#0")
    assert video.caveat.startswith("Unconfirmed")
    assert steps_shown(frames_of(video.path)) == [0, 1, 2, 3]
    edit(copy, """UPDATE run SET plan = replace(plan, '"exact"', '"tolerant"')""")
    with pytest.raises(KinitroError, match="not the stored episode"):
        watch("drift#0", copy.folder)


def test_a_tolerant_family_gets_an_approximate_video(project):
    edit_toy(project, "[self.position, self.goal]", "[np.random.default_rng().random()]")
    edit_metadata(project, replay="tolerant")
    run = kinitro.evaluate("toy/reach", "expert", episodes=1, workers=1)
    with av.open(replay(run).path) as container:
        assert container.metadata["comment"].startswith("Approximate")


@pytest.mark.parametrize(
    ("episode", "keywords", "words"),
    [
        ("easel/slid#0", {}, "Did you mean 'easel/slide'"),
        ("slide#2", {}, "#0 to #1, not #2"),
        ("slide#-1", {}, "named like easel/slide#0"),
        ("1", {}, "say of which id"),
        ("slide#0", {}, "say whose"),
        (None, {"entrant": "experts"}, "Did you mean 'expert'"),
        (None, {"size": "99999x2"}, "a size is like"),
        (None, {"out": "film.gif"}, "a folder or an .mp4 file"),
    ],
)
def test_a_wrong_request_is_explained(run, episode, keywords, words):
    with pytest.raises(UsageError, match=words):
        replay(run, episode, **keywords)


def test_failures_come_first_and_are_spread_over_the_ids(tmp_path):
    outage = {"fault": "platform", "error": "lost"}
    run = made_up_run(tmp_path, {"p": {"a/x": [1, outage, 0, 0, 0], "a/y": [1, 1, 1, 1, 0]}})
    chosen = [str(each.slot) for each in worth_watching(entries_of(run)[0], 4)]
    assert chosen == ["a/x#2", "a/y#4", "a/x#3", "a/x#0"]
    assert str(pick(run, None, None).slot) == "a/x#2"
    with pytest.raises(KinitroError, match="has not been scored"):
        pick(run, "a/x#1", None)


def test_two_writers_of_one_video_do_not_mix(tmp_path):
    path = tmp_path / "same.mp4"
    with encoding(path, {}) as slow:
        slow.add(np.zeros((16, 16, 3), np.uint8), 10)
        with encoding(path, {}) as quick:
            quick.add(np.zeros((32, 32, 3), np.uint8), 10)
    with av.open(path) as video:
        assert [frame.width for frame in video.decode(video=0)] == [16]
    assert list(tmp_path.iterdir()) == [path]
