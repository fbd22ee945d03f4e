"""The `kinitro` command. Commands import what they need when they run, so `--help` is quick."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from kinitro.cli import demos, deploy, deploy_policy, doctor, env, evaluate, miner, runs, verify
from kinitro.cli.repeats import StrictGroup

# Plain help, since Rich's takes longer to import than all the rest.
app = typer.Typer(
    cls=StrictGroup,
    help="Score robot policies in containerised simulators.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("eval")(evaluate.evaluate)
app.add_typer(env.app, name="env")
miner.app.command("deploy")(deploy_policy.deploy)
app.add_typer(miner.app, name="miner")
app.command("verify")(verify.verify)
app.command("export")(verify.export)
app.add_typer(runs.app)
app.command("demos")(demos.demos)
app.add_typer(deploy.app, name="deploy")
app.command("doctor")(doctor.doctor)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"kinitro {version('kinitro')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    atexit.register(gc.freeze)  # A last collection would take a tenth of a small job's time.
    try:
        app()
    except OSError as error:  # A full disk, or a folder that cannot be written.
        sys.exit(f"error: {error}")
    except Exception as error:
        from kinitro.errors import KinitroError

        if not isinstance(error, KinitroError):
            raise
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
