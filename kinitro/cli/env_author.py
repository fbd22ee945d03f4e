"""`kinitro env new`, `lock`, `check`, `golden`, `debug` and `python`: an author's commands."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinitro.cli import options as shared

if TYPE_CHECKING:
    from kinitro.host.authoring.checking import CheckReport
    from kinitro.host.families.catalog import Family
    from kinitro.host.runtimes import RuntimeOptions

FamilyName = Annotated[str, typer.Argument(metavar="FAMILY", help="A family's name or folder.")]
_STYLES = {"passed": "green", "failed": "bold red", "warning": "yellow", "skipped": "yellow"}


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its ids will read NAME/<task>.")],
) -> None:
    """Start a family in ./environments/NAME, as a copy of the template."""
    from kinitro.host.authoring.folders import new_family

    folder = new_family(name)
    typer.echo(f"Made {folder}. Edit its env.py, then run: kinitro env check {name}")


def lock(
    family: FamilyName,
    upgrade: Annotated[bool, typer.Option("--upgrade", help="Move the present pins.")] = False,
) -> None:
    """Pin a family's requirements.in into its requirements.txt."""
    from kinitro.host.authoring.folders import lock_family
    from kinitro.host.families.catalog import Catalog

    typer.echo(f"Wrote {lock_family(Catalog().family(family), upgrade)}")


@shared.with_runtime
def check(
    runtime: "RuntimeOptions",
    env: Annotated[str, typer.Argument(metavar="FAMILY|ID|FOLDER", help="An id may be a glob.")],
    every_id: Annotated[
        bool, typer.Option("--all", help="Every id. By default, 3 of a family with more than 6.")
    ] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="CHECK", help="Run only this. May be repeated.")
    ] = None,
    episodes: Annotated[
        int, typer.Option(min=1, max=1000, help="For each built-in policy's success rate.")
    ] = 10,
    option: shared.EnvOptions = None,
    workers: shared.Workers = None,
    json: shared.Json = False,
) -> None:
    """Check a family's files, seeds, observations, baselines and leaks."""
    from kinitro.cli.terminal import progress_bar, run_until_signal
    from kinitro.host.authoring.checking import CheckOptions, check_async

    with progress_bar() as bar:
        counter = bar.add_task("checking", total=None)
        options = CheckOptions(
            every_id,
            only or (),
            episodes,
            shared.env_options(option),
            workers,
            on_outcome=lambda done: bar.update(counter, advance=1, description=done.subject),
        )
        report = run_until_signal(check_async(env, runtime, options))
    if json:
        typer.echo(report.model_dump_json())
    else:
        _show(report)
    if not report.passed:
        raise typer.Exit(1)


def _show(report: "CheckReport") -> None:
    from itertools import groupby

    from rich.text import Text

    from kinitro.cli.terminal import output
    from kinitro.errors import one_line

    for subject, outcomes in groupby(report.checks, lambda outcome: outcome.subject):
        output.print(subject, style="bold")
        for (status, message), alike in groupby(outcomes, lambda each: (each.status, each.message)):
            names = [outcome.check for outcome in alike]
            name = ", ".join(names) if len(names) <= 2 else f"{len(names)} checks"
            lines = "\n    ".join(map(one_line, message.splitlines()))
            verdict = (f"  {status:<15}", _STYLES.get(status, "dim"))
            output.print(Text.assemble(verdict, f"{name:<17} {lines}"), soft_wrap=True)
    if report.left_out:
        total = len(report.env_ids) + len(report.left_out)
        typer.echo(
            f"Sampled {len(report.env_ids)} of {total} ids: {', '.join(report.env_ids)}. "
            "--all checks every one."
        )
    if not report.passed and "failed" not in report.counts:
        typer.echo("No id could be loaded here, so the simulator is unchecked.")
    typer.echo(", ".join(f"{count} {status}" for status, count in report.counts.items()))


@shared.with_runtime
def golden(
    runtime: "RuntimeOptions",
    family: FamilyName,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="By default, golden.json in the family's folder."),
    ] = None,
    write: Annotated[
        bool, typer.Option("--write", help="Record them. A change needs a higher version.")
    ] = False,
) -> None:
    """Compare each id's trajectories with those recorded in FILE."""
    from kinitro.cli.terminal import run_until_signal
    from kinitro.errors import one_line
    from kinitro.host.authoring.golden import default_file, measure, read_golden

    file = file or default_file(family)
    recorded = None if write else read_golden(file)
    now = run_until_signal(measure(family, runtime))
    for env_id, reason in now.skipped.items():
        typer.echo(one_line(f"Skipped {env_id}: {reason}"))
    if recorded is None:
        now.write(file)
        typer.echo(f"Wrote {file}")
    else:
        now.hold_to(recorded)
        typer.echo(f"Ids that repeat their golden trajectories: {len(now.played.ids)}")


def debug(
    run: shared.RunFolder,
    episode: Annotated[
        str | None,
        typer.Argument(metavar="[EPISODE]", help="As faults.log names it. By default, its last."),
    ] = None,
    folders: shared.FamilyFolders = None,
) -> None:
    """Play a run's environment fault again, and open pdb where it fails."""
    import tempfile

    from kinitro.host.authoring.failures import last_failure
    from kinitro.host.families.trust import require_own
    from kinitro.runs.store import Run

    opened = Run(run)
    family, failure = last_failure(opened, episode, folders or ())
    require_own(opened.path, family, folders or ())
    with tempfile.TemporaryFile() as file:
        file.write(failure.model_dump_json().encode())
        file.seek(0)
        os.set_inheritable(file.fileno(), True)
        _become_python(family, ["-P", "-m", "kinitro.worker.debugging", str(file.fileno())])


def python(
    family: FamilyName,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[ARGS]...", help="For Python itself.")
    ] = None,
    packages: Annotated[
        list[str] | None,
        typer.Option("--with", metavar="PACKAGE", help="Install this too. Goes before FAMILY."),
    ] = None,
) -> None:
    """Run Python with a family's packages and Gymnasium."""
    from kinitro.host.families.catalog import Catalog

    given = arguments or []
    _become_python(Catalog().family(family), given[given[:1] == ["--"] :], packages or ())


def _become_python(family: "Family", arguments: list[str], packages: Sequence[str] = ()) -> None:
    import kinitro.cli.terminal  # noqa: F401 (shows the notice that packages are being installed)
    from kinitro.host.authoring.folders import python_of

    interpreter, environment = python_of(family, packages)
    os.execve(interpreter, [str(interpreter), *arguments], environment)
