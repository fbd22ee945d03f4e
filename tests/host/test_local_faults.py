"""A real resolver and a real routing table fail, in a network namespace of the test's own."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.commands import ROOT, require


@pytest.mark.skipif(os.geteuid() != 0, reason="namespaces need root")
@pytest.mark.usefixtures("toy_worker")  # Installs the family while the network is there.
def test_our_own_dns_and_network_are_charged_to_nobody(project):
    require("ip")
    command = [require("unshare"), "--net", "--mount", sys.executable, "-m"]
    done = subprocess.run(
        [*command, "tests.host.in_namespace"],
        env=os.environ | {"PYTHONPATH": str(ROOT), "PATH": f"{os.environ['PATH']}:/usr/sbin"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    # Of four episodes, under --allow-dead: those scored, those won, and those begun.
    assert json.loads(done.stdout) == {
        "our DNS, briefly": [4, 4, 4],
        "our DNS, for good": [1, 1, 1],
        "its DNS, for good": [4, 1, 1],
        "our DNS, within a step": [4, 4, 4],
        "our route, briefly": [4, 4, 4],
        "our route, within a step": [4, 4, 4],
    }
