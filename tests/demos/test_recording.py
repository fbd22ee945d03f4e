import shutil
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from kinitro import KinitroError, RuntimeOptions
from kinitro.errors import UsageError
from kinitro.host.demos.recording import record_demos
from kinitro.runs.dataset import writer
from kinitro.runs.plan import scene_seed
from kinitro.worker.filming import REEL_BYTES
from tests.demos.tools import LADDER, episodes, frames, meta
from tests.support.commands import kinitro, kinitro_json, served
from tests.support.families import open_env, start


@pytest.fixture(scope="module")
def url():
    with served(LADDER, "--slots", 3) as worker:
        yield worker.url


@pytest.fixture
def record(url, tmp_path):
    def run(*tasks, out=tmp_path, **keywords):
        keywords = {"episodes": 3, "seed": 1, "runtime": RuntimeOptions("url", [url])} | keywords
        return record_demos([f"ladder/{task}" for task in tasks], out, **keywords)

    return run


def assert_shows_the_expert(folder, **options):
    """Against the simulator itself, stepped in this process."""
    rows = frames(folder)
    for episode in episodes(folder):
        env = open_env(LADDER, episode["env_id"].partition("/")[2], **options)
        played = start(env, episode["seed"], images=True)
        for step, row in enumerate(
            rows[episode["dataset_from_index"] : episode["dataset_to_index"]]
        ):
            seen = played.observe()
            assert (row["frame_index"], row["episode_index"]) == (step, episode["episode_index"])
            assert row["timestamp"] == pytest.approx(step / 12.5)
            assert row["observation.state"] == [step, 0, env.top]
            assert row["action"] == [step + 1, -env.top, 0.5 * (step == 2), step % 2]
            assert row["given.rest"] == (step == 2)
            assert row["extra"] == f'{{"holding":[{step}]}}'
            for name, image in seen.rgb.items():
                assert np.array_equal(row[f"observation.images.{name}"], image)
                assert np.array_equal(row[f"observation.images.{name}_depth"], seen.depth[name])
                for kind in ("cam_intrinsics", "cam_extrinsics"):
                    assert np.allclose(row[f"{kind}.{name}"], np.ravel(getattr(seen, kind)[name]))
            played.step(played.expert())
        assert played.last.success
        assert played.trajectory_sha256 == episode["trajectory_sha256"]
    assert [row["index"] for row in rows] == list(range(meta(folder, "info")["total_frames"]))


def test_the_command_records_each_action_with_the_observation_before_it(url, tmp_path):
    out = tmp_path / "démos: 1"
    told = kinitro_json(
        *("demos", "ladder/climb", "ladder/descend", "--episodes", 2, "--out", out.name),
        *("--runtime", "url", "--url", url),
        cwd=tmp_path,
    )
    assert_shows_the_expert(out)
    assert told == meta(out, "kinitro")
    assert told["complete"]
    assert [tally["episodes"] for tally in told["summary"]] == [2, 2]
    prompts = pq.read_table(out / "meta/tasks.parquet")["task"].to_pylist()
    assert prompts == ["climb, s'il vous plaît", "descend, s'il vous plaît"]
    assert all(row["task_index"] == row["episode_index"] // 2 for row in frames(out))
    features = meta(out, "info")["features"]
    assert features["action"]["names"] == ["reach[0]", "reach[1]", "rest[0]", "hand"]
    assert features["observation.state"]["names"] == ["rung[0]", "ends[0]", "ends[1]"]


def test_pairing_holds_across_reels(record, tmp_path):
    size = {"height": 400, "width": REEL_BYTES // (400 * 7 * 3)}
    record("climb", episodes=1, options=size)
    assert_shows_the_expert(tmp_path, **size)


@pytest.mark.parametrize(("height", "width"), [(1, 1), (3, 67), (67, 1)])
def test_pictures_of_any_shape_are_stored_exactly(record, tmp_path, height, width):
    record("climb", episodes=1, options={"height": height, "width": width})
    assert_shows_the_expert(tmp_path, height=height, width=width)


def test_an_environment_without_cameras_gives_its_state(record, tmp_path):
    record("blind")
    assert_shows_the_expert(tmp_path)
    assert not any("images" in key for key in meta(tmp_path, "info")["features"])


def test_statistics_are_those_of_the_stored_rows(record, tmp_path):
    record("climb", "descend")
    rows, stats = frames(tmp_path), meta(tmp_path, "stats")
    scales = {"observation.images.eye": 255, "observation.images.eye_depth": 1}
    for key in ("action", "observation.state", *scales):
        values = np.array([np.atleast_3d(row[key]) if key in scales else row[key] for row in rows])
        values = values.reshape(-1, values.shape[-1]) / scales.get(key, 1)
        for name in ("min", "max", "mean", "std"):
            assert np.ravel(stats[key][name]) == pytest.approx(getattr(values, name)(0), abs=1e-6)
        assert stats[key]["count"] == [len(rows)]
    assert np.shape(stats["observation.images.eye"]["std"]) == (3, 1, 1)
    actions = [row["action"] for row in rows]
    assert stats["action"]["q90"] == pytest.approx(np.quantile(actions, 0.9, axis=0))
    for episode in episodes(tmp_path):
        assert episode["stats/action/max"][0] == episode["length"]


def test_failures_are_counted_and_left_out_whatever_the_workers(record, tmp_path):
    told = [record("unlucky", out=tmp_path / str(n), workers=n, episodes=6) for n in (1, 3)]
    assert told[0].summary == told[1].summary
    assert told[0].summary[0].failed > 0
    assert episodes(tmp_path / "1") == episodes(tmp_path / "3")
    assert len({episode["seed"] for episode in episodes(tmp_path / "3")}) == 6
    assert_shows_the_expert(tmp_path / "3")


def test_a_run_with_the_same_seed_plays_other_scenes(record, tmp_path):
    record("climb", seed=1)
    scored = {scene_seed(1, "ladder/climb", index) for index in range(100)}
    assert scored.isdisjoint(episode["seed"] for episode in episodes(tmp_path))


def test_data_is_split_over_files_and_chunks(record, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "FILE_MEGABYTES", 0.001)
    monkeypatch.setattr(writer, "_GROWTH", 100)
    monkeypatch.setattr(writer, "FILES_IN_A_CHUNK", 2)
    record("climb")
    places = [(each["data/chunk_index"], each["data/file_index"]) for each in episodes(tmp_path)]
    assert places == [(0, 0), (0, 1), (1, 0)]
    for index, (chunk, file) in enumerate(places):
        path = meta(tmp_path, "info")["data_path"].format(chunk_index=chunk, file_index=file)
        assert set(pq.read_table(tmp_path / path)["episode_index"].to_pylist()) == {index}


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ("hopeless", "failed 25 times in a row on ladder/hopeless"),
        ("unsteady", "went another way"),
        ("broken", "a rung gave way"),
    ],
)
def test_a_failure_is_an_error_that_keeps_the_episodes_so_far(record, tmp_path, task, cause):
    with pytest.raises(KinitroError, match=cause):
        record("climb", task, episodes=8)
    told = meta(tmp_path, "kinitro")
    assert not told["complete"]
    assert told["summary"][0]["episodes"] == 8
    assert_shows_the_expert(tmp_path)


def test_a_kill_at_any_episode_would_leave_a_dataset_of_nine_tenths(record, tmp_path):
    def copy_as_it_is(done, _):
        if done in (1, 12, 14):
            shutil.copytree(tmp_path / "all", tmp_path / str(done))

    record("climb", out=tmp_path / "all", episodes=14, on_progress=copy_as_it_is)
    for done, kept in {1: 1, 12: 11, 14: 13}.items():
        left = tmp_path / str(done)
        assert episodes(left) == episodes(tmp_path / "all")[:kept]
        assert not meta(left, "kinitro")["complete"]
        assert_shows_the_expert(left)
    assert meta(tmp_path / "all", "kinitro")["complete"]
    assert {path.name for path in (tmp_path / "all").iterdir()} == {"data", "meta"}


def test_a_write_that_fails_leaves_the_episodes_before_it(record, tmp_path):
    def fill_the_disk(done, _):
        if done == 2:
            (tmp_path / ".partial/data/chunk-000/file-002.parquet").symlink_to("/dev/full")

    with pytest.raises(KinitroError, match="No space left"):
        record("climb", on_progress=fill_the_disk)
    assert len(episodes(tmp_path)) == meta(tmp_path, "info")["total_episodes"] == 2
    assert_shows_the_expert(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"data", "meta"}


@pytest.mark.parametrize(
    ("tasks", "keywords", "cause"),
    [
        (["climb", "blind"], {}, "differ in the camera 'eye'"),
        (["talking"], {}, "takes text"),
        (["climb"], {"options": {"privileged": True}}, "leave out `privileged`"),
        (["climb"], {"options": {"widht": 3}}, "Did you mean 'width'"),
        (["climb"], {"episodes": 0}, "episodes must be from 1"),
    ],
)
def test_a_wrong_request_writes_nothing(record, tmp_path, tasks, keywords, cause):
    with pytest.raises(UsageError, match=cause):
        record(*tasks, **keywords)
    assert not any(tmp_path.iterdir())


def test_nothing_is_overwritten(record, tmp_path):
    (tmp_path / "notes").write_text("mine")
    for out in (tmp_path, tmp_path / "notes"):
        with pytest.raises(UsageError, match="new or empty folder"):
            record("climb", out=out)
    with pytest.raises(KinitroError, match="Not a directory"):
        record("climb", out=tmp_path / "notes/demos")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_missing_extra_is_named(tmp_path):
    without = "import sys; sys.modules['pyarrow'] = None; from kinitro.cli import main; main()"
    arguments = ("demos", "metaworld/reach-v3", "--out", tmp_path)
    done = kinitro("-c", without, *arguments, program=sys.executable, status=1)
    assert "pip install 'kinitro[demos]'" in done.stderr
