"""What must hold after the soak."""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

import kinitro
from scripts import soak as package
from scripts.soak.judging import Period, differences
from scripts.soak.rig import Soak, require

_DISK_MEGABYTES = 256
_MEMORY_GROWTH = 1.1


def judge(calm: kinitro.Run, rough: kinitro.Run, policy_kills: list[Period]) -> None:
    positions = [stored.position for stored in rough.episodes()]
    whole = rough.complete and positions == list(range(calm.plan.size))
    require(whole, f"each of {calm.plan.size} episodes is scored once")
    require(not any(each.extra.fault for each in calm.results()), "the calm run has no fault")
    excused, unexplained = differences(calm, rough, policy_kills)
    for _, slot, result in unexplained[:10]:
        print(f"{slot} differs: {result.error}", flush=True)
    equal = calm.plan.size - len(excused) - len(unexplained)
    require(
        not unexplained,
        f"{equal} equal the calm run's, and {len(excused)} were in flight "
        f"in the {len(policy_kills)} kills of the policy",
    )
    [at_once] = rough.concurrency().values()
    require(len(excused) <= at_once * len(policy_kills), f"no kill cost more than {at_once}")
    require(kinitro.verify(rough).passed, "verify passes")


def main() -> None:
    parser = argparse.ArgumentParser(description=package.__doc__)
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=10, help="at most, in an episode")
    parser.add_argument("--family", action="append", help="default: all")
    parser.add_argument("--gap", type=float, default=4, help="mean seconds between kills")
    parser.add_argument("--minutes", type=float, default=60, help="give up after this long")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        disk = scratch / "disk"
        disk.mkdir()
        size = f"size={_DISK_MEGABYTES}m"
        subprocess.run(["mount", "-t", "tmpfs", "-o", size, "soak", disk], check=True)
        soak = Soak(scratch, arguments)
        try:
            growth = list(soak.undisturbed(scratch / "calm").growth())
            for name, early, late in growth:
                print(f"{name} peaked at {early:.0f} MB early, and {late:.0f} MB late", flush=True)
            soak.disturbed(disk / "rough")
            print(dict(soak.harm), kinitro.Run(disk / "rough").summary()[-1].failed_attempts)
            require(not (spared := soak.spared()), f"every harm was done {spared or ''}")
            judge(kinitro.Run(scratch / "calm"), kinitro.Run(disk / "rough"), soak.policy_kills)
            soak.policy.kill()
            soak.policy.wait()
            time.sleep(5)  # The last janitor's sweeps.
            require(not (left := soak.leftovers()), f"nothing is left behind {left or ''}")
            require("Traceback" not in (scratch / "log").read_text(), "no traceback was shown")
            flat = all(late < _MEMORY_GROWTH * early for _, early, late in growth)
            require(flat, "memory is flat")
        except SystemExit:
            print((scratch / "log").read_text()[-3000:])
            raise
        finally:
            for child in psutil.Process().children():
                child.kill()
            subprocess.run(["umount", "--lazy", disk], check=True)


if __name__ == "__main__":
    main()
