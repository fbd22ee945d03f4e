"""The README and the operator's pages, followed as they are written."""

import pytest

from tests.support.commands import served
from tests.support.manual import follow


def test_the_examples_of_running_work(tmp_path):
    printed = follow("docs/running.md", tmp_path)
    assert "16 of 16 episodes verified" in printed
    assert "1.0 [1.0, 1.0]" in printed


@pytest.mark.proof
def test_the_worker_protocols_example_works(tmp_path):
    with served("metaworld") as worker:
        assert follow("docs/worker-protocol.md", tmp_path, WORKER=worker.url) == "True\n"


@pytest.mark.proof
@pytest.mark.parametrize("page", ["README.md", "docs/images.md"])
def test_the_examples_with_docker_work(page, tmp_path, docker_engine):
    assert "metaworld/reach-v3" in follow(page, tmp_path)
