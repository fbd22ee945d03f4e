"""The built-in policies that observe nothing, and the rates that the families publish for them."""

import pytest
from pydantic import ValidationError

from kinitro.errors import UsageError
from kinitro.host.authoring.folders import TEMPLATE
from kinitro.host.families.catalog import Family
from kinitro.host.families.staging import stage
from kinitro.metadata import Metadata
from kinitro.worker.monitor import FileMonitor
from tests.authoring.editing import edited_template
from tests.golden import FOLDERS
from tests.support.families import load_family

HOOK = "    def landmarks("
LOGGED = ("self.path_length = 0.0", "self.path_length = 0.0; SEEDS.append(seed)")
LOG = ("CONTROL_HZ = 10", "CONTROL_HZ = 10; SEEDS = []")


def actor_of(folder, monitor=None):
    return load_family(folder).Actor(stage(Family(folder.name, folder)).facts, monitor)


def played(actor, task, policy, seed, **arguments):
    env_id = f"{actor._family.family}/{task}"
    result = actor.evaluate(seed, env_id=env_id, policy=policy, record=True, **arguments)
    assert not result.get("error")
    return result


def successes(family, task, policy, episodes):
    actor = actor_of(FOLDERS[family])
    seeds = range(1000, 1000 + episodes)
    return sum(played(actor, task, policy, seed, policy_seed=seed)["success"] for seed in seeds)


def test_blind_plays_the_experts_actions_from_a_scene_that_its_own_seed_picks(tmp_path):
    folder = edited_template(tmp_path, [LOG, LOGGED])
    actor, seeds = actor_of(folder), load_family(folder).SEEDS
    blind = played(actor, "park", "blind", 0)["extra"]["actions"]  # Both seeds are 0.
    played(actor, "park", "blind", 1)
    played(actor, "park", "blind", 1, policy_seed=1)
    assert seeds[1::2] == [0, 1, 1]
    first, second, third = seeds[::2]
    assert first == second != third
    assert all(1 < other < 2**63 for other in (first, third))
    expert = played(actor, "park", "expert", first)["extra"]["actions"]
    assert len(expert) < len(blind) == 60
    assert blind == expert + [expert[-1]] * (60 - len(expert))


def test_the_other_scene_has_deadlines_but_leaves_no_trace_in_the_record(tmp_path):
    entered = []

    class Listening(FileMonitor):
        def enter(self, phase, steps, limit):
            entered.append((phase, steps))
            super().enter(phase, steps, limit)

    with (tmp_path / "monitor").open("w+b") as file:
        monitor = Listening(file.fileno())
        monitor.clear(60)
        actor = actor_of(TEMPLATE, monitor)
        details = played(actor, "park", "blind", 3)["extra"]
        assert monitor.actions() == details["actions"]
        monitor.close()
    other_scene = entered[: entered.index(("reset", 0), entered.index(("reset", 0)) + 1)]
    assert other_scene.count(("step", 0)) > 10
    assert {steps for _, steps in other_scene} == {0}
    replayed = actor_of(TEMPLATE).replay("_template/park", 3, actions=details["actions"])["extra"]
    for key in ("trajectory_sha256", "total_reward", "timesteps"):
        assert replayed[key] == details[key]


@pytest.mark.parametrize(
    ("policy", "edit", "words"),
    [
        ("blind", ("thrust = 4 *", "thrust = 4 // 0 *"), "in the scene that blind copies"),
        ("sweep", (HOOK, f"    def sweep(self): return []\n{HOOK}"), "gave no action"),
        ("sweep", (HOOK, f"    def sweep(self): return [Action()]\n{HOOK}"), "missing"),
        ("random", (HOOK, f"    def random_action(self, rng): return Action()\n{HOOK}"), "missing"),
    ],
)
def test_an_error_in_a_familys_baseline_is_the_environments_fault(tmp_path, policy, edit, words):
    result = actor_of(edited_template(tmp_path, [edit])).evaluate(0, policy=policy)
    assert result["extra"]["fault"] == "environment"
    assert words in result["error"]


def test_a_family_offers_only_the_policies_that_it_has_the_parts_for(tmp_path):
    actor = actor_of(edited_template(tmp_path, [("def expert", "def unused")]))
    assert actor.describe()["built_in_policies"] == ["idle", "random"]
    for policy in ("blind", "sweep"):
        with pytest.raises(UsageError, match=f"has no {policy} policy"):
            actor.evaluate(0, policy=policy)


def test_a_sweep_is_collected_before_the_scene_is_set(tmp_path):
    action = "Action(continuous={'thrust': [len(SEEDS), 0]})"
    sweep = f"    def sweep(self):\n        while True: yield {action}\n"
    actor = actor_of(edited_template(tmp_path, [LOG, LOGGED, (HOOK, sweep + HOOK)]))
    actions = played(actor, "park", "sweep", 0)["extra"]["actions"]
    assert actions == [{"continuous": {"thrust": [0, 0]}}] * 60


@pytest.mark.parametrize(("family", "task"), [("metaworld", "push-v3"), ("robomanip", "pick-v0")])
def test_an_arms_sweep_is_the_same_in_every_scene(family, task):
    actor = actor_of(FOLDERS[family])
    first, second = (
        played(actor, task, "sweep", seed, policy_seed=seed, max_timesteps=80)["extra"]
        for seed in (1, 2)
    )
    assert first["actions"] == second["actions"]
    assert first["trajectory_sha256"] != second["trajectory_sha256"]


def test_the_sweep_solves_reach_without_looking():
    assert successes("metaworld", "reach-v3", "sweep", 30) == 30


def test_random_programs_solve_many_of_the_balls_mazes():
    assert 12 <= successes("maze", "point-v0", "random", 60) <= 36


def test_the_random_household_agent_lasts_long_enough_to_leave_its_start():
    actor = actor_of(FOLDERS["procthor"])
    runs = [played(actor, "lite-v0", "random", seed, policy_seed=seed)["extra"] for seed in (0, 1)]
    assert all(run["timesteps"] > 150 and run["metrics"]["failed_interactions"] for run in runs)


@pytest.mark.parametrize(
    ("blind", "words"),
    [
        ({"parc": {"policy": "blind", "successes": 1, "episodes": 2}}, "Did you mean 'park'"),
        ({"park": {"policy": "blind", "successes": 3, "episodes": 2}}, "3 successes in only 2"),
    ],
)
def test_an_impossible_blind_rate_is_refused(blind, words):
    with pytest.raises(ValidationError, match=words):
        Metadata(name="", tasks=["park"], baselines={"blind": blind})
