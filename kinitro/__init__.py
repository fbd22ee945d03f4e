"""Kinitro scores robot policies in containerised simulators."""

from typing import TYPE_CHECKING

from kinitro.lazy import lazy_exports

__all__ = [
    "Entrant",
    "KinitroError",
    "Run",
    "RuntimeOptions",
    "compare",
    "evaluate",
    "evaluate_async",
    "export",
    "record_demos",
    "record_demos_async",
    "replay",
    "replay_async",
    "report",
    "report_async",
    "verify",
    "verify_async",
]

if TYPE_CHECKING:
    from kinitro.errors import KinitroError
    from kinitro.host.demos.recording import record_demos, record_demos_async
    from kinitro.host.policies.entrants import Entrant
    from kinitro.host.runtimes import RuntimeOptions
    from kinitro.host.scoring.evaluation import evaluate, evaluate_async
    from kinitro.host.scoring.older_runs import compare
    from kinitro.host.scoring.verify import verify, verify_async
    from kinitro.host.showing.replay import replay, replay_async
    from kinitro.host.showing.report import report, report_async
    from kinitro.runs.exporting import export
    from kinitro.runs.store import Run
else:
    # Workers carry this file without the host's modules, and `kinitro --help` needs none.
    __getattr__ = lazy_exports(
        __name__,
        Entrant="host.policies.entrants",
        KinitroError="errors",
        Run="runs.store",
        RuntimeOptions="host.runtimes",
        verify="host.scoring.verify",
        verify_async="host.scoring.verify",
        compare="host.scoring.older_runs",
        export="runs.exporting",
        record_demos="host.demos.recording",
        record_demos_async="host.demos.recording",
        replay="host.showing.replay",
        replay_async="host.showing.replay",
        report="host.showing.report",
        report_async="host.showing.report",
        evaluate="host.scoring.evaluation",
        evaluate_async="host.scoring.evaluation",
    )
