"""A spec either plays or is refused by name, and no program can upset the simulator."""

import json
from pathlib import Path

import orjson
import pytest
from hypothesis import event
from hypothesis import strategies as st

from kinitro.errors import UsageError
from kinitro.rl_interface import Action
from tests.families.maze.parts import COMPASS, NORTH_ROUND, env, gate, new_actor, pillar, saved
from tests.families.mutations import damaged, fuzzed, spliced
from tests.support.families import start

SOUND = [pillar(), pillar(), pillar("ant", action_repeat=3)]
ACTOR = new_actor()


def plays_or_is_refused(task, content):
    """The expert's score, or None."""
    Path("spec.json").write_bytes(content)
    try:
        maze = env.Maze(task, env.MazeOptions(spec="spec.json", image_size=16))
    except UsageError as refusal:
        assert str(refusal).startswith("spec.json: spec: ")
        event("refused")
        return None
    episode = start(maze, 0, images=True)
    assert episode.observe().rgb["top"].shape == (16, 16, 3)
    episode.step(episode.expert())
    assert (episode.metrics["reason"] is None) == (episode.score == 1)
    return episode.score


@fuzzed(80, 4000, spec=damaged(st.sampled_from(SOUND), st.sampled_from(["x", "y"])))
def test_a_damaged_spec_plays_or_is_refused(spec):
    task = "ant-v0" if "ant" in str(spec.get("verifier")) else "point-v0"
    plays_or_is_refused(task, json.dumps(spec).encode())


@fuzzed(30, 2000, content=spliced(st.just(json.dumps({"spec": pillar()}).encode())))
def test_a_damaged_file_plays_or_is_refused(content):
    plays_or_is_refused("point-v0", content)


RUNS = st.lists(st.tuples(st.sampled_from(COMPASS), st.integers(1, 12)), min_size=1, max_size=12)
PROGRAMS = RUNS.map(lambda runs: "".join(f"{token} " * count for token, count in runs))
NOISE = st.text(st.characters(codec="utf-8"), max_size=4)


@fuzzed(40, 2000, seed=st.integers(0, 2**63), program=PROGRAMS, noise=st.just("") | NOISE)
def test_any_text_is_scored(seed, program, noise):
    action = Action(extra={"program": program + noise})
    result = ACTOR.replay("maze/point-v0", seed, actions=[action])
    assert result["extra"]["fault"] is None
    assert result["score"] == 1 or result["extra"]["metrics"]["reason"]
    orjson.dumps(result)


@fuzzed(2, 100, program=PROGRAMS)
def test_the_ant_stays_in_the_maze_when_it_is_driven_into_walls(program):
    spec = pillar("ant", max_actions=512, min_actions=1, action_repeat=40)
    [result] = ACTOR.score_programs(spec, [program], records=True)
    assert max(abs(value) for point in result["execution"]["trajectory_xy"] for value in point) < 6


@pytest.mark.parametrize("coordinate", [1e308, 5e-324])
def test_a_gate_at_any_finite_place_is_played(tmp_path, monkeypatch, coordinate):
    monkeypatch.chdir(tmp_path)
    spec = pillar(route_gates=[gate("odd", [-1e308, 1e308], coordinate=coordinate)])
    assert plays_or_is_refused("point-v0", json.dumps(spec).encode()) == (coordinate < 1)


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("notes", "reason"),
    [(nested(32), "nested more than 32 deep"), ("x" * (1 << 20), "larger than 1 MiB")],
    ids=["depth", "size"],
)
def test_a_spec_past_a_limit_is_refused_as_a_file_and_in_a_call(tmp_path, notes, reason):
    spec = pillar(notes=notes)
    for attempt in (
        lambda: env.Maze("point-v0", env.MazeOptions(spec=saved(tmp_path, spec))),
        lambda: ACTOR.score_programs(spec, [NORTH_ROUND]),
        lambda: ACTOR.bind_spec(spec),
    ):
        with pytest.raises(UsageError, match=reason):
            attempt()
    assert ACTOR.score_programs(pillar(notes=nested(31)), [NORTH_ROUND])[0]["score"] == 1
