"""The worker protocol, against a real worker process."""

import base64
import io
import json
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.commands import alive, eventually
from tests.support.policies import PolicyServer, move, seek_goal


def trajectory(result):
    return result["extra"]["trajectory_sha256"]


def test_a_result_has_the_documented_shape(toy_worker):
    result = toy_worker.evaluate("toy/reach", 7, policy="expert")
    assert set(result) == {"task_name", "score", "success", "time_taken", "extra"}
    assert (result["task_name"], result["score"], result["success"]) == (
        "robotics:toy/reach",
        1,
        True,
    )
    extra = result["extra"]
    assert (extra["task_id"], extra["seed"], extra["fault"]) == (7, 7, None)
    assert extra["metrics"]["distance"] < 0.01
    assert "actions" not in extra


def test_the_seed_defaults_to_the_task_id_and_zero_is_a_seed(toy_worker):
    def play(task_id, seed):
        return trajectory(toy_worker.evaluate("toy/reach", task_id, seed=seed, policy="expert"))

    assert play(5, 0) == play(0, None) != play(5, None)


def test_max_timesteps_shortens_the_horizon_but_never_lengthens_it(toy_worker):
    results = [toy_worker.evaluate("toy/reach", policy="idle", max_timesteps=n) for n in (3, 500)]
    assert [result["extra"]["timesteps"] for result in results] == [3, 20]


def test_it_answers_only_under_its_secret(toy_worker):
    root = toy_worker.url.rpartition("/")[0]
    for url in (f"{root}/health", f"{root}/wrong/health", f"{toy_worker.url}x/health"):
        assert httpx.get(url, trust_env=False).status_code == 404
    assert toy_worker.http.get("/health").json()["protocol_version"] == 2


def test_methods_are_listed_and_callable_by_position_and_by_path(toy_worker):
    names = {method["name"] for method in toy_worker.http.get("/methods").json()["methods"]}
    assert {"evaluate", "describe", "replay", "list_environments"} <= names
    call = {"method": "evaluate", "args": [3], "kwargs": {"policy": "idle"}}
    by_position = toy_worker.http.post("/call", json=call).json()["result"]
    by_path = toy_worker.http.post("/evaluate", json={"task_id": 3, "policy": "idle"}).json()
    assert trajectory(by_position) == trajectory(by_path["result"])


@pytest.mark.parametrize(
    ("method", "change", "complaint"),
    [
        ("_open", {}, "no method '_open'"),
        ("evaluate", {"env_id": "toy/raech"}, "Did you mean 'toy/reach'"),
        ("evaluate", {"options": {"privileged ": 1}}, "no option 'privileged '"),
        ("evaluate", {"options": {"privileged": "maybe"}}, "option privileged"),
        ("evaluate", {"policy": "best"}, "policy"),
        ("evaluate", {"policy": None}, "either base_url or policy"),
        ("evaluate", {"seed": -1}, "seed"),
        ("evaluate", {"seed": 2**70}, "seed"),
        ("evaluate", {"speed": 1}, "speed"),
        ("evaluate", {"timeout": -100}, "timeout"),
        ("evaluate", {"attempt_id": "a" * 257}, "at most 256"),
        ("e" * 257, {}, "at most 256"),
        ("evaluate", {"options": {"goals": __file__}}, "not a path"),
        ("evaluate", {"options": {"goals": {"name": "a/", "data": "AAAA"}}}, "needs a zip"),
        ("evaluate", {"policy": None, "base_url": "file:///etc/passwd"}, "starts with http"),
    ],
)
def test_a_wrong_call_is_refused_and_not_scored(toy_worker, method, change, complaint):
    reply = toy_worker.post(method, **{"task_id": 0, "policy": "idle"} | change)
    assert 400 <= reply.status_code < 500
    assert complaint in reply.json()["error"]


def test_an_oversized_request_is_refused(toy_worker):
    reply = toy_worker.http.post("/call", content=b" " * (129 << 20))
    assert (reply.status_code, reply.json()["error"]) == (413, "the request is larger than 128 MiB")


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("NaN", "not valid JSON"),
        ("1e999", "not valid JSON"),
        (r'"\ud800"', "not valid JSON"),
        ("[" * 260 + "]" * 260, "nested"),
        ("[" * 100_000 + "]" * 100_000, "depth"),
    ],
    ids=lambda text: text[:8],
)
def test_what_json_cannot_carry_is_refused_and_never_read_as_a_default(
    toy_worker, value, complaint
):
    body = f'{{"task_id": 0, "policy": "idle", "max_timesteps": {value}}}'
    headers = {"Content-Type": "application/json"}
    reply = toy_worker.http.post("/evaluate", content=body, headers=headers)
    assert reply.status_code == 400
    assert complaint in reply.json()["error"]


def test_a_folder_that_unpacks_past_the_limit_is_refused(toy_worker):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("one", "1")
        archive.filelist[0].file_size = 1 << 30
    goals = {"name": "a/", "data": base64.b64encode(packed.getvalue()).decode()}
    reply = toy_worker.post("evaluate", task_id=0, policy="idle", options={"goals": goals})
    assert reply.json()["error"] == "option goals: the folder is larger than 128 MiB"


def test_a_file_option_reaches_the_fresh_process_of_a_check(toy_worker):
    digest = toy_worker.http.post("/files", content=b"3").json()["sha256"]
    options = {"goals": {"name": "goal", "sha256": digest}}
    assert toy_worker.call("check", name="seed-repeats", options=options)["status"] == "passed"


def test_a_policy_gets_the_spec_but_no_trace_of_the_scene(toy_worker):
    with PolicyServer(reset=lambda *_: {"status": "ok", "episode_id": "e1"}) as policy:
        result = toy_worker.evaluate(
            "toy/reach", 424242, seed=987654321, policy_seed=5, base_url=policy.url
        )
    assert result["success"]
    [reset] = policy.received("reset")
    config = {"env_id": "toy/reach", "env_name": "toy", "task_name": "reach", "seed": 5}
    assert reset["task_config"] == config
    assert reset["spec"]["action"]["continuous"]["move"]["shape"] == [1]
    assert {request["episode_id"] for request in policy.received("act")} == {"e1"}
    for private in ("424242", "987654321", "distance", '"state"'):
        assert private not in json.dumps(policy.requests)


def test_images_and_privileged_state_are_sent_only_when_asked_for(toy_worker):
    with PolicyServer() as policy:
        result = toy_worker.evaluate(
            "toy/reach", base_url=policy.url, use_images=False, options={"privileged": True}
        )
    observation = policy.received("act")[0]["obs"]
    assert observation["rgb"] == policy.received("reset")[0]["spec"]["observation"]["cameras"] == {}
    assert len(observation["extra"]["state"]) == 2
    assert result["extra"]["privileged"]


def test_episodes_share_one_kept_alive_connection(toy_worker):
    with PolicyServer() as policy:
        for task_id in range(3):
            assert toy_worker.evaluate("toy/reach", task_id, base_url=policy.url)["success"]
    assert policy.connections == 1


def test_recorded_actions_replay_to_the_same_trajectory(toy_worker):
    played = toy_worker.evaluate("toy/reach", 1, policy="random", record=True)
    actions = played["extra"]["actions"]
    replayed = toy_worker.call("replay", env_id="toy/reach", seed=1, actions=actions)
    assert trajectory(replayed) == trajectory(played)
    actions[0] = move(0.123)
    edited = toy_worker.call("replay", env_id="toy/reach", seed=1, actions=actions)
    assert trajectory(edited) != trajectory(played)


def test_a_repeated_attempt_joins_the_first(toy_worker):
    def slow(request, handler):
        time.sleep(0.02)
        return seek_goal(request, handler)

    with PolicyServer(slow) as policy, ThreadPoolExecutor() as threads:
        call = {"base_url": policy.url, "attempt_id": "once"}
        results = list(threads.map(lambda _: toy_worker.evaluate("toy/reach", **call), range(3)))
        results.append(toy_worker.evaluate("toy/reach", **call))
        assert toy_worker.post("evaluate", task_id=9, **call).status_code == 409
    assert len(policy.received("reset")) == 1
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize("concurrency", [None, 3])
def test_concurrent_calls_share_no_simulator_and_respect_the_policy(toy_worker, concurrency):
    under_way, most = set(), []

    def reset(request, _):
        episode = request["task_config"]["seed"]
        under_way.add(episode)
        most.append(len(under_way))
        return {"status": "ok", "episode_id": episode}

    def act(request, handler):
        time.sleep(0.03)
        if request["obs"]["proprio"]["offset"][0] <= 0.51:
            under_way.discard(request["episode_id"])
        return seek_goal(request, handler)

    with PolicyServer(act, reset=reset, concurrency=concurrency) as policy:

        def play(n):
            return trajectory(
                toy_worker.evaluate("toy/reach", n, base_url=policy.url, policy_seed=n)
            )

        with ThreadPoolExecutor(6) as threads:
            together = list(threads.map(play, range(6)))
    assert together == [
        trajectory(toy_worker.evaluate("toy/reach", n, policy="expert")) for n in range(6)
    ]
    assert max(most) == 1 if concurrency is None else 1 < max(most) <= concurrency


def test_a_segfault_is_an_environment_fault_that_keeps_the_actions(toy_worker):
    result = toy_worker.evaluate("toy/segfault", policy="expert", record=True)
    assert (result["score"], result["extra"]["fault"]) == (0, "environment")
    assert result["error"] == "step 2, in step: the simulator crashed with SIGSEGV"
    assert result["extra"]["actions"] == [move(0.5)] * 3
    assert toy_worker.evaluate("toy/reach", policy="expert")["success"]


def test_a_native_hang_is_killed_with_its_children_while_health_answers(toy_worker):
    with ThreadPoolExecutor() as threads:
        hung = threads.submit(toy_worker.evaluate, "toy/hang", policy="idle")
        child = eventually(
            lambda: [p for p in alive(toy_worker.processes()) if p.name() == "sleep"]
        )
        assert toy_worker.http.get("/health").json()["busy"] == 1
    assert hung.result()["extra"]["fault"] == "environment"
    assert "hung for more than 2 s" in hung.result()["error"]
    eventually(lambda: not alive(child))
    assert toy_worker.evaluate("toy/reach", policy="expert")["success"]


def test_an_exception_is_one_line_with_no_traceback(toy_worker):
    result = toy_worker.evaluate("toy/bad-reset", policy="idle")
    assert result["extra"]["fault"] == "environment"
    assert result["error"] == (
        "step 0: the environment failed in reset: RuntimeError: the scene is missing"
    )


def test_the_episode_limit_blames_whoever_took_the_time(toy_worker):
    with PolicyServer(lambda *_: time.sleep(0.3) or {"action": move(0)}) as policy:
        slow = toy_worker.evaluate("toy/reach", base_url=policy.url, timeout=1)
    hung = toy_worker.evaluate("toy/hang", policy="idle", timeout=0.3)
    assert (slow["extra"]["fault"], hung["extra"]["fault"]) == ("policy", "environment")
    assert "limit of 1 s" in slow["error"]
