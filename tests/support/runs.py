"""Reads what tests compare in a run."""


def outcomes(run):
    return [
        (each.extra.env_id, each.extra.seed, each.score, each.extra.trajectory_sha256)
        for each in run.results()
    ]


def overall(run):
    return run.summary()[-1]
