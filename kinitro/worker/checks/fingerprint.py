"""A short account of an id's behaviour, in numbers that compare across processors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinitro.worker.checks.observations import numbers_in
from kinitro.worker.checks.subject import Subject
from kinitro.worker.checks.traces import as_bytes

# The expert goes far enough to meet the success rule.
_STEPS = {"expert": 300, "random": 20}
_GRID = 3
_SKETCHED_STEPS = {"expert": (0, 15), "random": (0,)}
# A sketch's length, the change of colour that counts in full, and the side that it is scaled to.
_WAVES, _LEVELS, _SIDE = 12, 40, 84


def fingerprint(subject: Subject, images: bool, sketches: bool) -> list[dict[str, Any]]:
    """Two episodes on one simulator, so that it crosses a reset. Of a tolerant one, the starts.

    `images` renders every step, which is slow. `sketches` plays the starts again for a few images.
    """
    subject.discard()
    episodes = list(enumerate([subject.best_policy, "random"]))
    accounts = [_account(subject, index, policy, images) for index, policy in episodes]
    if sketches:
        for index, policy in episodes:
            accounts[index]["images"] = _sketches(subject, index, policy)
    return accounts


def sketch(image: NDArray[Any]) -> list[int]:
    """Reduce an image to a few sums, which move by about the number of adjacent pixels that change.

    Each sums a wave over the pixels' positions and colours (a random Fourier feature). So a pixel
    counts about 1 however far its colour moves, an object's pixels add up, and the scattered
    differences of rounding mostly cancel. Golden files hold the sums, so the waves must not change.
    """
    height, width, channels = image.shape
    scale = max(1.0, (height * width) ** 0.5 / _SIDE)
    rng = np.random.RandomState(0)  # Unlike a Generator's, its numbers are the same in every NumPy.
    direction, phase = rng.uniform(0, 2 * np.pi, (2, _WAVES))
    across = np.linspace(0.25, 0.75, _WAVES) / scale * [np.sin(direction), np.cos(direction)]
    through = rng.standard_normal((channels, _WAVES)) / _LEVELS
    positions = np.indices((height, width)).reshape(2, -1).T
    angles = positions @ across + image.reshape(-1, channels) @ through + phase
    return [round(total / scale) for total in np.cos(angles).sum(axis=0).tolist()]


def _sketches(subject: Subject, index: int, policy: str) -> dict[str, list[int]]:
    steps = (0,) if subject.metadata.replay == "tolerant" else _SKETCHED_STEPS[policy]
    found = {}
    for step, episode in enumerate(subject.play(index, policy, _STEPS[policy])):
        if step in steps and not episode.finished:
            seen = episode.observe()
            depths = {f"{name} depth": _as_levels(each) for name, each in seen.depth.items()}
            for name, image in (seen.rgb | depths).items():
                found[f"{name} at step {step}"] = sketch(image)
        if step == steps[-1]:
            break
    return found


def _as_levels(depth: NDArray[Any]) -> NDArray[np.float64]:
    """Make metres a channel like a colour's, in which 10 cm nearby count in full."""
    return np.atleast_3d(10 * _LEVELS * np.log1p(np.nan_to_num(depth).clip(0, 1000), dtype=float))


def _account(subject: Subject, index: int, policy: str, images: bool) -> dict[str, Any]:
    account: dict[str, Any] = {"policy": policy}
    series: dict[str, list[NDArray[np.float64]]] = {}
    for episode in subject.play(index, policy, _STEPS[policy], images):
        numbers = {"state": episode.env.state(), "reward": episode.last.reward}
        if not episode.finished:
            observation = episode.observe()
            extra = {name: _text_as_numbers(value) for name, value in observation.extra.items()}
            numbers |= {"observation": [observation.proprio, extra]}
            numbers |= {"matrices": [observation.cam_intrinsics, observation.cam_extrinsics]}
            if not episode.actions and images:
                account["pictures"] = {name: _coarse(rgb) for name, rgb in observation.rgb.items()}
        for name, value in numbers.items():
            series.setdefault(name, []).append(numbers_in(value))
        if subject.metadata.replay == "tolerant":
            break
    account |= {"steps": len(episode.actions), "score": episode.score}
    return account | {name: _checksum(np.concatenate(each)) for name, each in series.items()}


def _text_as_numbers(value: Any) -> Any:
    return list(as_bytes(value)) if isinstance(value, str) else value


def _checksum(numbers: NDArray[np.float64]) -> float:
    """Unlike a hash it survives rounding, and unlike a sum it depends on the order."""
    return float(f"{numbers @ np.cos(np.arange(len(numbers))):.12g}")


def _coarse(rgb: NDArray[Any]) -> list[int]:
    return [
        round(value)
        for band in np.array_split(rgb, _GRID)
        for cell in np.array_split(band, _GRID, axis=1)
        for value in cell.mean(axis=(0, 1)).tolist()
    ]
