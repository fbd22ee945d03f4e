"""The same episodes through the command, the Python API and bare worker calls, on each runtime."""

import tempfile
from functools import partial
from pathlib import Path

import kinitro
from benchmarks.harness import command_cost, has_docker, report, seconds, server
from kinitro.host.concurrency import blocking, together
from kinitro.host.families.catalog import Catalog
from kinitro.host.runtimes import open_runtime
from kinitro.host.workers.fleet import Fleet
from kinitro.host.workers.survey import open_fleet

ENV_IDS = (
    "metaworld/peg-insert-side-v3",
    "robomanip/stack-v0",
    "procthor/lite-v0",
    "maze/ant-v0",
)
SMALL, LARGE = 1, 100
"""Episodes. The default is 10."""
_STEPS = 50


def _command(env_id: str, runtime: str, policy: str, episodes: int, out: Path) -> float:
    flags = f"--episodes {episodes} --max-steps {_STEPS} --seed 0 --runtime {runtime}"
    return command_cost("eval", env_id, "--policy", policy, "--out", out, *flags.split()).seconds


def _api(env_id: str, runtime: str, policy: str, episodes: int, out: Path) -> float:
    play = partial(kinitro.evaluate, env_id, policy, seed=0, max_steps=_STEPS, runtime=runtime)
    return seconds(partial(play, episodes=episodes, out=out))


async def _direct(run: kinitro.Run, runtime: str, policy: str) -> None:
    """That run's episodes as bare `evaluate()` calls: no survey, referee or store."""
    family = Catalog().family(run.plan.env_ids[0])
    scenes = (
        each.extra.model_dump(include={"env_id", "task_id", "seed"}) for each in run.results()
    )

    async def play(fleet: Fleet, url: str) -> None:
        for scene in scenes:
            result = await fleet.call(
                "evaluate", **scene, base_url=url, max_timesteps=_STEPS, record=True
            )
            if result["extra"]["fault"]:
                raise RuntimeError(result["error"])

    async with open_runtime(runtime) as place:
        url, at_once = await place.policy_url(policy), min(place.default_workers(), run.plan.size)
        async with open_fleet(place, family, at_once) as fleet:
            fleet.start()
            await together(play(fleet, url) for _ in range(at_once))


def _measure(env_id: str, runtime: str, policy: str) -> dict[int, float]:
    """Gives the command's seconds for each size."""
    taken = {}
    with tempfile.TemporaryDirectory() as scratch:
        _command(env_id, runtime, policy, SMALL, Path(scratch, "builds what is absent"))
        for episodes in (SMALL, LARGE):
            out = Path(scratch, str(episodes))
            taken[episodes] = _command(env_id, runtime, policy, episodes, out / "command")
            api = _api(env_id, runtime, policy, episodes, out / "api")
            direct = seconds(partial(blocking(_direct), kinitro.Run(out / "api"), runtime, policy))
            report(
                f"{env_id}, {runtime}, {episodes}",
                taken[episodes] / direct,
                "x",
                at_most=1.25 if episodes == LARGE else 0,
                note=f"command {taken[episodes]:.1f} s, API {api:.1f} s, direct {direct:.1f} s",
            )
    return taken


def main() -> None:
    print("The command's time over that of direct calls")
    containers = has_docker()
    with server("miner", "mock", "--port", "0") as (_, policy):
        for env_id in ENV_IDS:
            process = _measure(env_id, "process", policy)
            if containers:
                docker = _measure(env_id, "docker", policy)
                ratio = (docker[LARGE] - docker[SMALL]) / (process[LARGE] - process[SMALL])
                report(
                    "  an episode in a container over one in a process", ratio, "x", at_most=1.25
                )


if __name__ == "__main__":
    main()
