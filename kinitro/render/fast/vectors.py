"""Geometry on tuples. Each function serves Python floats, scalars in kernels and lanes alike."""

from typing import TypeAlias

from kinitro.render.fast.native.kernels import inlined
from kinitro.render.fast.native.lanes import Lanes, maximum, minimum, sqrt

Vec3: TypeAlias = tuple[float, float, float]
Vec4: TypeAlias = tuple[float, float, float, float]
Affine: TypeAlias = tuple[Vec4, Vec4, Vec4]
"""The rows of a 3x4 matrix."""
Lanes3: TypeAlias = tuple[Lanes, Lanes, Lanes]

HUGE = 1e30


@inlined
def add(a: Lanes3, b: Lanes3) -> Lanes3:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inlined
def subtract(a: Lanes3, b: Lanes3) -> Lanes3:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def multiply(a: Lanes3, b: Lanes3) -> Lanes3:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def scale(a: Lanes3, factor: Lanes) -> Lanes3:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def dot(a: tuple[Lanes, ...], b: tuple[Lanes, ...]) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: tuple[Lanes, ...], b: tuple[Lanes, ...]) -> Lanes3:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def mix(corners: tuple[Lanes3, Lanes3, Lanes3], weights: Lanes3) -> Lanes3:
    a, b, c = corners
    return add(add(scale(a, weights[0]), scale(b, weights[1])), scale(c, weights[2]))


@inlined
def normalise(a: Lanes3) -> Lanes3:
    """For lanes only."""
    return scale(a, 1.0 / sqrt(maximum(dot(a, a), 1.0 / HUGE)))


@inlined
def clamp(value: Lanes, low: Lanes, high: Lanes) -> Lanes:
    """For lanes only. NaN becomes `low`, so the result is safe to index with."""
    return minimum(maximum(value, low), high)


@inlined
def least(a: Lanes3) -> Lanes:
    """For lanes only."""
    return minimum(minimum(a[0], a[1]), a[2])


@inlined
def evaluate(row: Vec4, point: Lanes3) -> Lanes:
    return dot(row, point) + row[3]


@inlined
def transform(matrix: Affine, point: Lanes3) -> Lanes3:
    return evaluate(matrix[0], point), evaluate(matrix[1], point), evaluate(matrix[2], point)


@inlined
def rotate(rows: tuple[tuple[float, ...], ...], vector: Lanes3) -> Lanes3:
    return dot(rows[0], vector), dot(rows[1], vector), dot(rows[2], vector)


@inlined
def column(matrix: Affine, index: int) -> Vec3:
    return matrix[0][index], matrix[1][index], matrix[2][index]


@inlined
def from_columns(x: Vec3, y: Vec3, z: Vec3, origin: Vec3) -> Affine:
    return (
        (x[0], y[0], z[0], origin[0]),
        (x[1], y[1], z[1], origin[1]),
        (x[2], y[2], z[2], origin[2]),
    )


@inlined
def pull_back(row: Vec4, matrix: Affine) -> Vec4:
    """The row that gives for a point what `row` gives for the transformed point."""
    x, y, z = dot(row, column(matrix, 0)), dot(row, column(matrix, 1)), dot(row, column(matrix, 2))
    return x, y, z, evaluate(row, column(matrix, 3))


@inlined
def compose(outer: Affine, inner: Affine) -> Affine:
    return pull_back(outer[0], inner), pull_back(outer[1], inner), pull_back(outer[2], inner)


@inlined
def inverse_transpose(matrix: Affine) -> tuple[Vec3, Vec3, Vec3]:
    """The rows of the matrix that carries normals."""
    x, y, z = cross(matrix[1], matrix[2]), cross(matrix[2], matrix[0]), cross(matrix[0], matrix[1])
    factor = 1.0 / dot(matrix[0], x)
    return scale(x, factor), scale(y, factor), scale(z, factor)


@inlined
def untransform(matrix: Affine, point: Vec3) -> Vec3:
    return mix(inverse_transpose(matrix), subtract(point, column(matrix, 3)))


def unit(vector: Vec3) -> Vec3:
    return scale(vector, 1.0 / dot(vector, vector) ** 0.5)


def scale_row(row: Vec4, factor: float) -> Vec4:
    return *scale(row[:3], factor), row[3] * factor


def row_through(direction: Vec3, origin: Vec3) -> Vec4:
    """The row that measures along `direction` from `origin`."""
    return *direction, -dot(direction, origin)
