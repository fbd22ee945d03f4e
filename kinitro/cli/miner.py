"""`kinitro miner`: commands for policy authors."""

import os
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kinitro.cli import building, policy_options
from kinitro.cli import options as shared

if TYPE_CHECKING:
    from kinitro.host.policies.fitness import Finding
    from kinitro.host.runtimes import RuntimeOptions

app = typer.Typer(
    help="Write, serve, check and package a policy.", no_args_is_help=True, rich_markup_mode=None
)
Project = Annotated[Path, typer.Argument(metavar="[PATH]", help="A policy.py, or its folder.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]
Host = Annotated[str, typer.Option(help="The address to listen on.")]


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write it.")] = Path(),
) -> None:
    """Write a small policy project that scores as it is."""
    from kinitro.host.policies.project import create

    create(folder)
    policy = shlex.quote(str(folder / "policy.py"))
    typer.echo(f"Wrote {policy}. Choose an id from `kinitro env list`, and score it with:")
    typer.echo(f"  kinitro eval ID --policy {policy}")


@app.command()
def serve(
    path: Project = Path(),
    port: Port = 8001,
    host: Host = "127.0.0.1",
    python: Annotated[
        str | None, typer.Option(help="Use this Python, and install no requirements.")
    ] = None,
) -> None:
    """Serve a policy.py. With KINITRO_POLICY_TOKEN set, calls need that bearer token."""
    import kinitro.cli.terminal  # noqa: F401 (it shows the notice of a slow install)
    from kinitro.host.policies.process import without_secrets
    from kinitro.host.policies.project import PolicyProject

    project = PolicyProject(path)
    installation = project.install(python)
    command = project.command(installation, "--host", host, "--port", str(port))
    environment = without_secrets(installation.environment)
    if python is not None and (own_path := os.environ.get("PYTHONPATH")):
        environment["PYTHONPATH"] += os.pathsep + own_path
    os.execve(command[0], command, environment)


@app.command()
def mock(
    port: Port = 8001,
    host: Host = "127.0.0.1",
    random_actions: Annotated[
        bool, typer.Option(help="Act at random, or else stand still.")
    ] = True,
) -> None:
    """Serve a random policy that follows whatever spec it is sent."""
    from kinitro.miner import serving
    from kinitro.miner.mock import IDLE_MOCK, MOCK

    token = serving.take_token()
    policy, title = (MOCK, "A random policy") if random_actions else (IDLE_MOCK, "An idle policy")
    serving.serve(policy, serving.bind(host, port), token, title)


@app.command()
@shared.with_runtime
def check(
    runtime: "RuntimeOptions",
    policy: Annotated[
        str, typer.Argument(metavar="POLICY", help="A server's URL, or a policy.py.")
    ],
    env: Annotated[str, typer.Option(metavar="ID", help="The environment to check it for.")],
    option: shared.EnvOptions = None,
    no_images: policy_options.NoImages = False,
    action_timeout: policy_options.ActionTimeout = None,
    warmup_timeout: policy_options.WarmupTimeout = None,
    policy_header: policy_options.Headers = None,
    policy_token: policy_options.Token = None,
    policy_mapping: policy_options.Mappings = None,
    json: shared.Json = False,
) -> None:
    """Tell whether a policy is fit for a competition. Exits with 1 if not."""
    import orjson

    from kinitro.cli.terminal import run_until_signal
    from kinitro.host.policies.checking import check_policy

    def show(finding: "Finding") -> None:
        typer.echo(f"{finding.status:<5} {finding.name}: {finding.message}")

    [entrant] = policy_options.entrants([policy], policy_header, policy_token, policy_mapping)
    deadlines = {"action": action_timeout, "warmup": warmup_timeout}
    findings = run_until_signal(
        check_policy(
            entrant,
            env,
            options=shared.env_options(option),
            images=not no_images,
            deadlines={name: value for name, value in deadlines.items() if value is not None},
            runtime=runtime,
            on_finding=None if json else show,
        )
    )
    fit = all(finding.status != "fail" for finding in findings)
    if json:
        typer.echo(orjson.dumps({"fit": fit, "checks": findings}))
    else:
        typer.echo(f"It is {'fit' if fit else 'not fit'} for {env}.")
    raise typer.Exit(0 if fit else 1)


@app.command()
def build(
    path: Project = Path(),
    tag: building.Tag = None,
    push: building.Push = False,
    registry: building.Registry = None,
    no_cache: building.NoCache = False,
    build_arg: shared.BuildArgs = None,
    quiet: building.Quiet = False,
) -> None:
    """Build a policy's image, which serves on port 8000, and print its name last."""
    from kinitro.host.policies.image import build_image
    from kinitro.host.policies.project import PolicyProject

    make = partial(build_image, PolicyProject(path))
    building.build_and_publish(make, tag, push, registry, no_cache, build_arg, quiet)
