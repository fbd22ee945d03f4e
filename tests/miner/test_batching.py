import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kinitro.miner import Episode, batching
from kinitro.miner.batching import Batcher
from kinitro.miner.calling import PolicyError
from kinitro.miner.episodes import Step
from kinitro.protocol import TaskConfig
from tests.miner.tools import TOY_SPEC, actor_for, kit, seek
from tests.support.commands import TOY


def episodes(count, spec=TOY_SPEC):
    return [Episode(TaskConfig.of("toy/reach", seed), spec) for seed in range(count)]


def batch_sizes(monkeypatch, players, size=64):
    """Each player is an episode, its steps, and the turns of the loop that a step takes."""
    clock = [0.0]
    # Each call seems to take an hour, so no wait is cut short by a slow machine.
    monkeypatch.setattr(batching, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    monkeypatch.setattr(batching, "LONGEST_WAIT", 3600)
    sizes = []

    async def act_batch(steps):
        sizes.append(len(steps))
        clock[0] += 3600
        for _ in range(50):
            await asyncio.sleep(0)
        return [(step.episode.id, step.number) for step in steps]

    async def play(batcher, episode, steps, delay):
        for step in range(steps):
            for _ in range(delay):
                await asyncio.sleep(0)
            assert await batcher.act(Step(episode, step)) == (episode.id, step)
        batcher.stop_expecting(episode.id)

    async def main():
        batcher = Batcher(act_batch, size)
        await asyncio.wait_for(asyncio.gather(*(play(batcher, *each) for each in players)), 30)

    asyncio.run(main())
    return sizes


def test_episodes_that_arrive_apart_come_to_share_one_call(monkeypatch):
    players = [(episode, 5, 4 * episode.seed) for episode in episodes(8)]
    assert batch_sizes(monkeypatch, players) == [1, 8, 8, 8, 8, 7]


def test_neither_a_lone_episode_nor_an_ended_one_is_waited_for(monkeypatch):
    brief, long = episodes(2)
    assert batch_sizes(monkeypatch, [(brief, 1, 0), (long, 3, 0)]) == [2, 1, 1]


def test_a_batch_has_one_spec_and_a_bounded_size(monkeypatch):
    mixed = [*episodes(5), *episodes(1, TOY_SPEC.model_copy(update={"control_hz": 1}))]
    assert batch_sizes(monkeypatch, [(each, 1, 0) for each in mixed], size=3) == [3, 2, 1]


def test_an_episode_that_never_returns_is_not_waited_for_long():
    async def act_batch(steps):
        await asyncio.sleep(0.01)
        return [(step.episode.id, step.number) for step in steps]

    async def main():
        batcher, (gone, staying) = Batcher(act_batch, 64), episodes(2)
        await asyncio.gather(batcher.act(Step(gone, 1)), batcher.act(Step(staying, 2)))
        return await asyncio.wait_for(batcher.act(Step(staying, 3)), 30)

    assert asyncio.run(main())[1] == 3


def test_a_result_of_the_wrong_length_is_given_to_nobody():
    async def act_batch(steps):
        return steps[1:]

    async def main():
        batcher = Batcher(act_batch, 64)
        await asyncio.gather(*(batcher.act(Step(episode, 0)) for episode in episodes(3)))

    with pytest.raises(PolicyError, match="a list of 3, one for each episode; got 2"):
        asyncio.run(main())


def test_batched_episodes_play_as_they_do_alone(toy):
    sizes = []

    def act_batch(observations, batch):
        sizes.append(len(batch))
        time.sleep(0.05)
        return [*map(seek, observations, batch)]

    with kit(act_batch=act_batch) as server, ThreadPoolExecutor(8) as threads:
        results = list(
            threads.map(lambda seed: actor_for(TOY).evaluate(seed, base_url=server.url), range(8))
        )
    alone = [toy.evaluate(seed, policy="expert") for seed in range(8)]
    for result, expected in zip(results, alone, strict=True):
        assert result["extra"]["trajectory_sha256"] == expected["extra"]["trajectory_sha256"]
    assert max(sizes) > 2
