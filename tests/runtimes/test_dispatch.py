"""Many light workers on loopback, some of which vanish, hang or return."""

import asyncio
import logging
import ssl
import subprocess
import time
from contextlib import aclosing

import pytest

import kinitro
from benchmarks.light_workers import ENV_ID, LightWorker
from kinitro.host.client import Unreachable, WorkerClient, _tls_context
from kinitro.host.workers import worker as host_workers
from tests.support.commands import TOY, copy_family


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(host_workers, "_WATCH_INTERVAL", 0.3)
    monkeypatch.setattr(host_workers, "_HEALTH_PATIENCE", 0.75)


def play(tmp_path, workers, episodes, meddle=None, seconds=0.02, at_once=None):
    """`meddle` is called with the number of episodes stored so far."""
    stored = []

    def on_episode(slot, _):
        stored.append(slot)
        if meddle:
            meddle(len(stored))

    async def main():
        for worker in workers:
            await worker.start()
        try:
            return await kinitro.evaluate_async(
                ENV_ID,
                "expert",
                episodes=episodes,
                workers=at_once,
                runtime=kinitro.RuntimeOptions("url", urls=[worker.url for worker in workers]),
                options={"seconds": seconds, "steps": 2},
                out=tmp_path / "run",
                on_episode=on_episode,
            )
        finally:
            for worker in workers:
                worker.vanish()

    run = asyncio.run(main())
    assert run.complete
    assert len(stored) == len(set(stored)) == episodes
    for result in run.results():
        assert int(result.extra.trajectory_sha256, 16) == result.extra.seed
    return run


def test_256_workers_all_get_work_and_no_episode_is_played_twice(tmp_path):
    workers = [LightWorker() for _ in range(256)]
    play(tmp_path, workers, 768, seconds=0.3)
    assert min(worker.played for worker in workers) >= 1
    assert sum(worker.played for worker in workers) == 768


def test_idle_workers_that_vanish_together_cost_no_episode_its_attempts(tmp_path, monkeypatch):
    monkeypatch.setattr(host_workers, "_WATCH_INTERVAL", 600)
    workers = [LightWorker() for _ in range(12)]

    def meddle(stored):
        if stored == 3:
            for worker in workers:
                if worker is not max(workers, key=lambda each: (not each.played, each.port)):
                    worker.vanish()

    run = play(tmp_path, workers, 6, meddle, at_once=1)
    assert (run.folder / "faults.log").read_text().count("===") == 1


def test_a_worker_that_hangs_is_routed_around(tmp_path):
    workers = [LightWorker() for _ in range(3)]
    run = play(tmp_path, workers, 30, lambda stored: stored == 5 and workers[0].awake.clear())
    assert "stopped answering" in (run.folder / "faults.log").read_text()


def test_a_worker_that_returns_is_used_again(tmp_path):
    class Waiting(LightWorker):
        async def _episode(self, asked, **options):
            if self.played == 3:  # The rest of the run waits for the other one.
                await back_at_work.wait()
            return await super()._episode(asked, **options)

    class Returning(LightWorker):
        async def _episode(self, asked, **options):
            if not returns:
                self.vanish()
                returns.append(asyncio.create_task(self.come_back()))
            elif returns[0].done():
                back_at_work.set()
            return await super()._episode(asked, **options)

        async def come_back(self):
            await asyncio.sleep(1)
            await self.start()

    back_at_work, returns = asyncio.Event(), []
    run = play(tmp_path, [Waiting(), Returning()], 12)
    assert back_at_work.is_set()
    assert "stopped answering" in (run.folder / "faults.log").read_text()


def test_a_connection_dropped_in_silence_is_asked_again_with_its_attempt_id(tmp_path, monkeypatch):
    monkeypatch.setattr(host_workers, "_REJOIN_SECONDS", 0.3)
    attempts = []

    class Dropping(LightWorker):
        async def _episode(self, asked, **options):
            attempts.append(asked["attempt_id"])
            if len(attempts) == 1:
                await asyncio.Event().wait()
            return await super()._episode(asked, **options)

    run = play(tmp_path, [Dropping()], 1)
    assert len(attempts) > len(set(attempts)) == 1
    assert not (run.folder / "faults.log").exists()


def test_workers_older_than_the_folder_here_are_not_used_in_silence(tmp_path, monkeypatch, caplog):
    copy_family(TOY, tmp_path, "light")
    monkeypatch.chdir(tmp_path)
    with caplog.at_level(logging.WARNING, "kinitro"):
        play(tmp_path, [LightWorker()], 1)
    assert "not started from light and kinitro as they are here" in caplog.text


def test_time_that_the_host_lost_is_not_held_against_a_worker():
    async def main():
        await (worker := LightWorker()).start()
        async with aclosing(WorkerClient(worker.url)) as client:
            asyncio.get_running_loop().call_soon(time.sleep, 1.2)
            health = await client.health(patience=1)
        worker.vanish()
        return health

    assert asyncio.run(main()).staged.family == "light"


def test_a_worker_behind_tls_is_called_only_if_its_certificate_is_trusted(tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=worker -keyout key -out cert"
    names = "subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-addext", names], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")

    async def ask():
        async with await asyncio.start_server(
            LightWorker()._serve, "127.0.0.1", 0, ssl=tls
        ) as server:
            url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}/the-secret"
            _tls_context.cache_clear()
            async with aclosing(WorkerClient(url)) as client:
                _tls_context.cache_clear()
                return await client.health(30)

    with pytest.raises(Unreachable, match="certificate") as refused:
        asyncio.run(ask())
    assert "the-secret" not in str(refused.value)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    assert asyncio.run(ask()).staged.family == "light"
