import json
import shutil
import sqlite3
import zlib
from contextlib import closing

import pytest

import kinitro
from kinitro.errors import UsageError
from kinitro.runs.writer import RunWriter
from tests.reports.made_up import command, edit
from tests.runs.editing import edit_metadata, edit_toy
from tests.support.commands import free_port, served
from tests.support.policies import PolicyServer, move


@pytest.fixture(scope="module")
def runtime(toy_worker):
    return kinitro.RuntimeOptions("url", urls=[toy_worker.url])


@pytest.fixture(scope="module")
def honest(tmp_path_factory, runtime):
    """Positions 0-2 succeed, 3-5 play at full speed and fail, 6-8 are policy faults."""
    with PolicyServer(lambda *_: {"action": move(1)}) as rash, PolicyServer(lambda *_: {}) as mute:
        entrants = ["expert", f"rash={rash.url}", f"mute={mute.url}"]
        folder = tmp_path_factory.mktemp("honest")
        return kinitro.evaluate(
            "toy/reach", entrants, episodes=3, seed=0, runtime=runtime, out=folder
        )


@pytest.fixture
def findings_after(honest, runtime, tmp_path):
    def findings(sql):
        shutil.copytree(honest.folder, tmp_path, dirs_exist_ok=True)
        with closing(sqlite3.connect(tmp_path / "run.sqlite")) as database:
            database.create_function("pack", 1, lambda text: zlib.compress(text.encode()))
            database.executescript(sql)
        report = kinitro.verify(tmp_path, runtime=runtime)
        assert not report.passed
        return report.findings

    return findings


def actions(*amounts):
    packed = json.dumps([move(amount) for amount in amounts])
    return f"UPDATE actions SET actions = pack('{packed}') WHERE position = 4"


def test_an_honest_run_verifies(honest, runtime):
    report = kinitro.verify(honest.folder, runtime=runtime)
    assert (report.passed, report.verified) == (True, 9)


@pytest.mark.parametrize(
    ("sql", "verdict", "detail"),
    [
        (actions(0.99, *[1.0] * 19), "edited", "trajectory hash"),
        (actions(2.0, *[1.0] * 19), "edited", "not the ones that a simulator could have taken"),
        (actions(*[1.0] * 21), "edited", "not the ones"),
        (actions(1.0), "edited", "stop before the episode ends"),
        (actions("fast"), "edited", "cannot be read"),
        ("UPDATE actions SET actions = x'00' WHERE position = 4", "edited", "decompress"),
        ("DELETE FROM actions WHERE position = 4", "edited", "actions are gone"),
        ("UPDATE episodes SET score = 1 WHERE position = 4", "edited", "score is stored as 1.0"),
        ("UPDATE episodes SET score = 7 WHERE position = 4", "edited", "score"),
        ("UPDATE episodes SET success = 1 WHERE position = 4", "edited", "success is stored"),
        ("UPDATE episodes SET seed = seed + 1 WHERE position = 4", "edited", "its seed"),
        ("UPDATE episodes SET fault = 'policy' WHERE position = 4", "edited", "finish the episode"),
        ("UPDATE episodes SET fault = 'platform' WHERE position = 4", "missing", "never scored"),
        ("DELETE FROM episodes WHERE position = 4", "missing", "not in the run"),
    ],
)
def test_an_edit_is_caught_and_named(findings_after, sql, verdict, detail):
    [finding] = findings_after(sql)
    assert (finding.entrant, finding.episode, finding.verdict) == ("rash", "toy/reach#1", verdict)
    assert detail in finding.detail


def test_a_fault_cannot_be_given_a_score_nor_a_success_another_owner(findings_after):
    findings = findings_after(
        "UPDATE episodes SET score = 1 WHERE position = 7;"
        "UPDATE episodes SET entrant = 'rash' WHERE position = 0"
    )
    assert [finding.detail for finding in findings] == [
        "the plan has no such episode at that position",
        "it has both a fault and a score",
    ]


def test_another_run_seed_breaks_the_commitment(findings_after):
    assert "commitment" in findings_after("UPDATE run SET seed = '1'")[0].detail


@pytest.mark.parametrize("field", ["architecture", "packages.numpy"])
def test_a_mismatch_on_another_machine_is_never_called_an_edit(findings_after, field):
    elsewhere = f"UPDATE run SET plan = json_set(plan, '$.families.toy.machine.{field}', 'other')"
    [finding] = findings_after(f"{elsewhere}; {actions(0.99, *[1.0] * 19)}")
    assert finding.verdict == "cannot verify here"
    assert "was other" in finding.detail


def plan(path, value):
    return f"UPDATE run SET plan = json_set(plan, '$.{path}', {value});"


def details(key, value, where="position = 4"):
    return f"UPDATE episodes SET details = json_set(details, '$.{key}', {value}) WHERE {where};"


ZEROED = "UPDATE episodes SET fault = 'policy', score = 0, success = 0 WHERE position = 1;"
OTHER_BUILD = plan("families.toy.digest", "'other'")


@pytest.mark.parametrize(
    "excuse",
    [
        plan("families.toy.metadata.replay", "'tolerant'"),
        plan("families.toy.metadata.replay", "'tolerant'") + OTHER_BUILD,
        plan("families.toy.metadata.version", 2) + details("version", 2, "1") + OTHER_BUILD,
        plan("families.toy.behaviour.episode_loop", 7) + OTHER_BUILD,
        plan("families.toy.machine", "NULL"),
        plan("families.toy.machine.architecture", "'other'"),
        plan("families.toy.files_digest", "'other'"),
    ],
    ids=range(7),
)
def test_nothing_in_the_plan_excuses_a_success_that_was_made_a_fault(findings_after, excuse):
    [finding] = [each for each in findings_after(excuse + ZEROED) if each.episode]
    assert (finding.entrant, finding.episode) == ("expert", "toy/reach#1")
    assert "its actions finish the episode" in finding.detail


@pytest.mark.parametrize(
    ("sql", "detail"),
    [
        (plan("families.toy.metadata.replay", "'tolerant'"), "metadata of toy"),
        (plan("families.toy.metadata.deadlines.action", 9), "metadata of toy"),
        (plan("families.toy.metadata.max_timesteps", 99) + OTHER_BUILD, "horizon of toy was 99"),
        (plan("families.toy.files_digest", "'other'"), "metadata of toy"),
        ("UPDATE run SET plan = json_remove(plan, '$.families.toy.options.prompt')", "metadata"),
        (plan("families.toy.metadata.version", 2), "played on version 1"),
        (plan("families.toy.metadata", "NULL"), "played on version 1"),
        (plan("families.toy.default_options", "json('[]')"), "metadata of toy"),
        (plan("families.toy.options.privileged", "json('true')"), "full state"),
        (details("privileged", "json('true')"), "full state"),
        ("UPDATE run SET plan = json_remove(plan, '$.families.toy.options.privileged')", "gone"),
        (details("crashed", "json('true')"), "is not a policy fault"),
        (details("outage", "json('true')"), "marked as an outage"),
        ("UPDATE episodes SET success = 'false' WHERE position = 4", "not stored as a number"),
        ("UPDATE episodes SET details = '[]' WHERE position = 4", "damaged"),
        (
            """UPDATE episodes SET details = '{"metrics":{"distance":0},' || substr(details, 2)""",
            "a key twice",
        ),
        ("UPDATE actions SET actions = 'text' WHERE position = 4", "not a blob"),
    ],
    ids=range(17),
)
def test_a_record_cannot_misstate_how_it_was_played(findings_after, sql, detail):
    assert detail in findings_after(sql)[0].detail


@pytest.mark.parametrize(
    "sql",
    [
        plan("families", "json('{}')"),
        plan("families.toy.env_ids", "json('[]')"),
        plan("families.toy.env_ids", """json('["toy/reach", "toy/reach"]')"""),
        plan("families.toy.env_ids", """json('["other/reach"]')"""),
        plan("episodes", 10**15),
        "UPDATE run SET plan = '[]'",
        "INSERT INTO run SELECT * FROM run",
    ],
    ids=range(7),
)
def test_a_plan_that_no_run_could_have_is_refused(findings_after, sql):
    with pytest.raises(kinitro.KinitroError, match="is damaged"):
        findings_after(sql)


def test_the_installed_family_says_whether_it_can_be_replayed(findings_after):
    [finding] = findings_after(plan("families.toy.verifiable", "json('false')") + OTHER_BUILD)
    assert finding.verdict == "edited"
    assert "loop of its own, and the installed one does not" in finding.detail


def test_stored_metadata_that_differs_from_the_installed_is_listed(honest, runtime, tmp_path):
    forged = kinitro.Run(shutil.copytree(honest.folder, tmp_path / "forged"))
    assert kinitro.verify(forged, runtime=runtime).differences == []
    blind = {"reach": {"policy": "idle", "successes": 0, "episodes": 9}}
    edit(
        forged,
        OTHER_BUILD
        + plan("families.toy.metadata.baselines.blind", f"json('{json.dumps(blind)}')")
        + plan("families.toy.default_options[#]", "'gravity'"),
    )
    metadata, option = kinitro.verify(forged, runtime=runtime).differences
    assert metadata.startswith("toy metadata baselines.blind.reach.policy was idle")
    assert option.startswith("toy option gravity is stored as being at its default")


def test_retries_cannot_be_hidden_and_a_kill_among_them_is_no_edit(runtime, tmp_path, monkeypatch):
    def findings():
        return [(x.verdict, x.detail) for x in kinitro.verify(run, runtime=runtime).findings]

    def killed(*_):
        raise InterruptedError

    with PolicyServer(lambda *_: {}) as mute:
        call = {"episodes": 1, "runtime": runtime, "out": tmp_path}
        run = kinitro.evaluate("toy/reach", mute.url, **call)
        for retries in (1, 2):
            with monkeypatch.context() as patch, pytest.raises(InterruptedError):
                patch.setattr(RunWriter, "commit", killed)
                kinitro.evaluate("toy/reach", mute.url, retry_faults=True, **call)
            assert findings() == []
            kinitro.evaluate("toy/reach", mute.url, retry_faults=True, **call)
            assert len(run.replaced_faults()[0]) == 2 * retries
            assert findings() == []
    for count in (0, 1, 3):
        edit(run, details("fault_retries", count, "1"))
        [(verdict, detail)] = findings()
        assert verdict == "edited"
        assert f"retries is {count}, but the run holds 2" in detail


SWAPPED = """
    UPDATE run SET plan = replace(replace(replace(plan, '"rash":', '"?":'), '"mute":', '"rash":'),
        '"?":', '"mute":');
    UPDATE episodes SET entrant = iif(entrant = 'rash', 'mute', 'rash') WHERE position > 2
"""
TRIMMED = """
    UPDATE run SET plan = json_remove(plan, '$.entrants.mute');
    DELETE FROM episodes WHERE position > 5; DELETE FROM actions WHERE position > 5
"""


@pytest.mark.parametrize(
    ("sql", "caught_by"),
    [
        (SWAPPED, ["plan", "results"]),
        (TRIMMED, ["plan", "results"]),
        (plan("action_timeout", 0.01), ["plan", "results"]),
        ("UPDATE episodes SET error = 'made up' WHERE position = 7", ["results"]),
    ],
    ids=range(4),
)
def test_the_published_hashes_catch_what_a_replay_cannot(honest, runtime, tmp_path, sql, caught_by):
    published = {"plan_hash": honest.plan_sha256, "results_hash": honest.results_sha256()}
    forged = kinitro.Run(shutil.copytree(honest.folder, tmp_path / "forged"))
    assert kinitro.verify(forged, runtime=runtime, **published).passed
    edit(forged, sql)
    assert kinitro.verify(forged, runtime=runtime).passed
    findings = kinitro.verify(forged, runtime=runtime, **published).findings
    assert [finding.detail.split()[1] for finding in findings] == caught_by


def test_the_command_takes_hashes_as_people_paste_them_and_prints_them(honest, toy_worker):
    plan_hash, results_hash = honest.plan_sha256, honest.results_sha256()
    printed = command(
        *("verify", honest.folder, "--runtime", "url", "--url", toy_worker.url),
        *("--plan-hash", f" {plan_hash[:32].upper()}\r\n{plan_hash[32:]}\N{NO-BREAK SPACE}"),
        *("--results-hash", f"SHA256:{results_hash}"),
    )
    assert f"Plan hash (SHA-256): {plan_hash} (as published)" in printed
    assert f"Results hash (SHA-256): {results_hash} (as published)" in printed


@pytest.mark.parametrize("typed", ["", "abc123", "g" * 64])
def test_a_hash_that_is_not_one_is_refused_and_never_skipped(honest, typed):
    with pytest.raises(UsageError, match="--results-hash takes all 64"):
        kinitro.verify(honest, results_hash=typed)


def test_the_zeros_of_a_dead_entrant_verify(runtime, tmp_path):
    dead = f"http://127.0.0.1:{free_port()}"
    patience = {"allow_dead": True, "max_downtime": 0.1}
    run = kinitro.evaluate("toy/reach", dead, episodes=2, runtime=runtime, out=tmp_path, **patience)
    assert [result.extra.outage for result in run.results()] == [True, True]
    assert kinitro.verify(run, runtime=runtime).passed


def test_a_tolerant_family_is_held_to_its_outcomes(project):
    edit_toy(project, "[self.position, self.goal]", "[np.random.default_rng().random()]")
    edit_metadata(project, replay="tolerant")
    run = kinitro.evaluate("toy/reach", ["expert", "idle"], episodes=2, workers=1)
    assert kinitro.verify(run, workers=1).passed
    edit(run, f"{ZEROED} UPDATE episodes SET score = 1 WHERE position = 2")
    findings = kinitro.verify(run, workers=1).findings
    assert [(each.entrant, each.episode) for each in findings] == [
        ("idle", "toy/reach#0"),
        ("expert", "toy/reach#1"),
    ]


def test_a_simulator_that_rendering_disturbs_is_replayed_as_it_was_played(project):
    edit_toy(project, "        shade = ", "        self.goal += 0.001 * images\n        shade = ")
    with (
        served("toy") as worker,
        PolicyServer() as single,
        PolicyServer(lambda *_: {"actions": [move(0.1)] * 3}) as chunked,
    ):
        here = {"runtime": kinitro.RuntimeOptions("url", urls=[worker.url])}
        entrants = ["expert", f"single={single.url}", f"chunked={chunked.url}"]
        run = kinitro.evaluate("toy/reach", entrants, episodes=1, **here)
        assert not any(result.extra.fault for result in run.results())
        assert kinitro.verify(run, **here).passed
        with pytest.raises(kinitro.KinitroError, match="rendering changes this simulator's state"):
            kinitro.replay(run, entrant="chunked", **here)

        edit(run, "UPDATE episodes SET total_reward = 0 WHERE position = 2")
        assert [each.verdict for each in kinitro.verify(run, **here).findings] == ["edited"]

        # Older releases did not record the steps.
        edit(run, "UPDATE episodes SET details = json_remove(details, '$.observed_steps')")
        [finding] = kinitro.verify(run, **here).findings
        assert (finding.entrant, finding.verdict) == ("chunked", "cannot verify here")
