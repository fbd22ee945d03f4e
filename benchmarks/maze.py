"""The maze family's batch call and whole episodes, through a worker, in its CPU time."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from benchmarks.harness import Worker, report, served

_BATCH, _STOCK_PROGRAMS, _EPISODES = 2000, 40, 30
_TOKENS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW", "COAST"]
_WAYS = np.array([(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 0)])
_FORCES = _WAYS / np.linalg.norm(_WAYS, axis=1, keepdims=True).clip(1)
_HALL, _EDGE = [1, 0, 0, 0, 0, 0, 1], [1] * 7
TWO_CORRIDORS: dict[str, Any] = {
    "verifier": "point_maze_action_program",
    "maze_action_version": "maze-action-v1",
    "environment_id": "PointMaze_UMaze-v3",
    "map_id": "benchmark",
    "action_tokens": _TOKENS,
    "min_actions": 1,
    "max_actions": 64,
    "action_repeat": 5,
    "success_threshold": 0.45,
    "max_segment_length": 0.2,
    "maze_map": [_EDGE, _HALL, _HALL, [1, 0, 1, 1, 1, 0, 1], _HALL, _HALL, _EDGE],
    "reset_cell": [3, 1],
    "goal_cell": [3, 5],
    "reset_seed": 0,
    "bounds_xy": [[-3.5, 3.5], [-3.5, 3.5]],
    "route_gates": [
        {"id": name, "axis": "x", "coordinate": 0, "span": span, "hysteresis": 0.1}
        for name, span in (("north", [0.5, 2.5]), ("south", [-2.5, -0.5]))
    ],
}


def programs(length: int, count: int) -> list[str]:
    """All different, since a batch runs a repeated program once. Many run into walls."""
    rng = np.random.default_rng(length)
    return [" ".join(rng.choice(_TOKENS, length)) for _ in range(count)]


def call(worker: Worker, method: str, **arguments: Any) -> Any:
    reply = httpx.post(f"{worker.url}/{method}", json=arguments, timeout=None, trust_env=False)
    return reply.raise_for_status().json()["result"]


def cost(worker: Worker, work: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    began = worker.cpu_seconds()
    work(worker, *arguments, **keywords)
    return worker.cpu_seconds() - began


def stock_paths(texts: list[str]) -> tuple[list[list[list[float]]], float]:
    """By gymnasium-robotics' own `step`, with the CPU seconds that they took."""
    from gymnasium_robotics.envs.maze.point_maze import PointMazeEnv

    maze = PointMazeEnv(TWO_CORRIDORS["maze_map"], continuing_task=False)
    Path(maze.tmp_xml_file_path).unlink()
    maze.position_noise_range = 0
    paths, began = [], time.process_time()
    for text in texts:
        paths.append([maze.reset(options=TWO_CORRIDORS)[0]["achieved_goal"].tolist()])
        forces = _FORCES[[_TOKENS.index(token) for token in text.split()]]
        for force in forces.repeat(TWO_CORRIDORS["action_repeat"], axis=0):
            seen, _, arrived, _, _ = maze.step(force)
            paths[-1].append(seen["achieved_goal"].tolist())
            if arrived:
                break
    return paths, time.process_time() - began


def play(worker: Worker, env_id: str, seeds: range) -> None:
    for seed in seeds:
        worker.evaluate(task_id=seed, env_id=env_id, policy="expert")


def main() -> None:
    with served("maze", "--slots", "1") as worker:
        sample = programs(32, _STOCK_PROGRAMS)
        paths, stock_seconds = stock_paths(sample)
        ours = call(worker, "score_programs", spec=TWO_CORRIDORS, programs=sample, records=True)
        if [result["execution"]["trajectory_xy"] for result in ours] != paths:
            raise RuntimeError("the trajectories are not gymnasium-robotics' own")
        stock = _STOCK_PROGRAMS / stock_seconds
        report("Point, 32 tokens, stock stepping alone", stock, "/s")
        for length, records in (32, False), (32, True), (64, False):
            batch = {"spec": TWO_CORRIDORS, "programs": programs(length, _BATCH)}
            rate = _BATCH / cost(worker, call, "score_programs", **batch, records=records)
            work = f"Point, {length} tokens, batch{' with records' * records}"
            note = f"{rate / stock:.1f} x stock" if length == 32 else ""
            report(work, rate, "/s", at_least=300, note=note)
        for env_id in "maze/point-v0", "maze/ant-v0":
            play(worker, env_id, range(1))
            seconds = cost(worker, play, env_id, range(1, 1 + _EPISODES))
            report(f"{env_id}, an expert's episode", 1e3 * seconds / _EPISODES, "ms")
            spec = call(worker, "maze_spec", env_id=env_id, seed=0)
            longest = {"spec": spec, "programs": ["N " * spec["max_actions"]]}
            seconds = cost(worker, call, "score_programs", **longest)
            report(f"{env_id}, the longest program, into a wall", seconds, "s")


if __name__ == "__main__":
    main()
