"""`kinitro env new`, `lock`, `check` and `python`: an environment author's commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from kinitro.cli import options as shared

if TYPE_CHECKING:
    from kinitro.host.authoring.checking import CheckReport
    from kinitro.host.runtimes import RuntimeOptions

FamilyName = Annotated[str, typer.Argument(metavar="FAMILY", help="A family's name or folder.")]
_STYLES = {"passed": "green", "failed": "bold red", "warning": "yellow", "skipped": "yellow"}


def new(name: Annotated[str, typer.Argument(help="Its ids will read NAME/<task>.")]) -> None:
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
        list[str] | None, typer.Option(metavar="CHECK", help="Run this check, and not the rest.")
    ] = None,
    episodes: Annotated[
        int, typer.Option(min=1, max=1000, help="For each built-in policy's success rate.")
    ] = 10,
    option: shared.EnvOptions = None,
    workers: shared.Workers = None,
    json: shared.Json = False,
) -> None:
    """Check that a family is sound: files, seeds, observations, baselines and leaks."""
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
            name = names[0] if len(names) == 1 else f"{len(names)} checks"
            lines = "\n    ".join(map(one_line, message.splitlines()))
            verdict = (f"  {status:<15}", _STYLES.get(status, "dim"))
            output.print(Text.assemble(verdict, f"{name:<18}{lines}"), soft_wrap=True)
    if report.left_out:
        total = len(report.env_ids) + len(report.left_out)
        typer.echo(
            f"Sampled {len(report.env_ids)} of {total} ids: {', '.join(report.env_ids)}. "
            "--all checks every one."
        )
    if not report.passed and "failed" not in report.counts:
        typer.echo("No id could be loaded here, so the simulator is unchecked.")
    typer.echo(", ".join(f"{count} {status}" for status, count in report.counts.items()))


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
    """Run Python with a family's packages and Gymnasium, for training or a debugger."""
    import os

    import kinitro.cli.terminal  # noqa: F401 (shows the notice that packages are being installed)
    from kinitro.host.authoring.folders import python_of
    from kinitro.host.families.catalog import Catalog

    interpreter, environment = python_of(Catalog().family(family), packages or ())
    given = arguments or []
    os.execve(interpreter, [str(interpreter), *given[given[:1] == ["--"] :]], environment)
