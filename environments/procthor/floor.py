"""Where the agent can stand, and the shortest ways there.

An obstacle is a rectangle: its centre, the direction of its x axis, and its two half sizes.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely
from agent import RADIUS
from house import Array, Unusable
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from shapely.geometry.base import BaseGeometry

CELL = 0.1
# Enough that the line between two neighbouring cells is clear as well.
_MARGIN = 0.02
_SAMPLE = 0.025
_LOOK_AHEAD = 40
Cells = NDArray[np.intp]


def clearance(obstacles: Array, points: Array) -> Array:
    """The distance from each point to each obstacle."""
    east, north = points[..., :1] - obstacles[:, 0], points[..., 1:] - obstacles[:, 1]
    cos, sin, half_x, half_y = obstacles[:, 2:].T
    beyond_x = np.maximum(np.abs(east * cos + north * sin) - half_x, 0)
    beyond_y = np.maximum(np.abs(north * cos - east * sin) - half_y, 0)
    return np.asarray(np.sqrt(beyond_x**2 + beyond_y**2))


def is_clear(obstacles: Array, start: Array, end: Array, radius: float = RADIUS) -> bool:
    """Whether the agent can slide along a line. It may always back out of what it touches."""
    length = math.dist(start, end)
    near = obstacles[clearance(obstacles, (start + end) / 2) < radius + length / 2]
    shares = np.linspace(0, 1, 2 + int(length / _SAMPLE))[:, None]
    gaps = clearance(near, start + shares * (end - start))
    return bool((gaps >= np.minimum(radius, gaps[0] - 1e-9)).all())


class Floor:
    """The largest connected part of the free ground, as a graph of cells."""

    def __init__(self, ground: BaseGeometry, obstacles: Array) -> None:
        self.obstacles = obstacles
        x0, y0, x1, y1 = ground.bounds
        xs, ys = np.arange(x0, x1, CELL) + CELL / 2, np.arange(y0, y1, CELL) + CELL / 2
        grid = np.stack(np.meshgrid(xs, ys, indexing="ij"), axis=-1)
        free = np.ones(grid.shape[:2], bool)
        for obstacle in obstacles:
            cos, sin, half_x, half_y = np.abs(obstacle[2:]).tolist()
            x, y = obstacle[:2]
            wide = cos * half_x + sin * half_y + RADIUS + _MARGIN
            deep = sin * half_x + cos * half_y + RADIUS + _MARGIN
            window = np.s_[
                slice(*xs.searchsorted((x - wide, x + wide))),
                slice(*ys.searchsorted((y - deep, y + deep))),
            ]
            free[window] &= clearance(obstacle[None], grid[window])[..., 0] >= RADIUS + _MARGIN
        free[free] = shapely.contains_xy(ground, *grid[free].T)
        labels, count = ndimage.label(free, np.ones((3, 3)))
        if not count:
            raise Unusable("there is nowhere for the agent to stand")
        free = labels == 1 + np.bincount(labels.ravel())[1:].argmax()
        self.points: Array = grid[free]
        """In order of x."""
        self._xs = self.points[:, 0].copy()
        self._graph = _graph(free)

    def route(self, goals: Cells, onward: Array | None = None) -> "Route":
        """`onward` is the distance that is still to go from each goal."""
        graph, count = self._graph, len(self.points)
        # One more node leads to every goal. Its edges are a metre too long, since none may be 0.
        lengths = np.ones(len(goals)) + (0 if onward is None else onward)
        arrays = (
            np.append(graph.data, lengths),
            np.append(graph.indices, goals.astype(np.int32)),
            np.append(graph.indptr, np.int32(graph.nnz + len(goals))),
        )
        joined = sparse.csr_array(arrays, shape=(count + 1, count + 1))
        distances, following = dijkstra(joined, indices=count, return_predecessors=True)
        return Route(self, distances[:count] - 1, following[:count])

    def cells_near(self, point: Array, radius: float) -> tuple[Cells, Array]:
        """Those within `radius`, and the squares of their distances."""
        first, last = self._xs.searchsorted((point[0] - radius - CELL, point[0] + radius + CELL))
        east, north = (self.points[first:last] - point).T
        squares = east * east + north * north
        inside = np.flatnonzero(squares < radius**2)
        return first + inside, squares[inside]

    def cell_at(self, point: Array) -> int:
        cells, squares = self.cells_near(point, CELL)
        if not len(cells):
            cells, squares = self.cells_near(point, math.inf)
        return int(cells[squares.argmin()])


def _graph(free: NDArray[np.bool_]) -> sparse.csr_array:
    count = int(free.sum())
    number = np.full(np.add(free.shape, 2), -1, np.int32)
    number[1:-1, 1:-1][free] = np.arange(count)
    steps = np.array([step for step in itertools.product((-1, 0, 1), repeat=2) if any(step)])
    rows, columns = np.nonzero(free)
    beside = number[rows[:, None] + 1 + steps[:, 0], columns[:, None] + 1 + steps[:, 1]]
    lengths = np.broadcast_to(CELL * np.sqrt(np.square(steps).sum(axis=1)), beside.shape)
    linked = beside >= 0
    starts = np.append(0, linked.sum(axis=1).cumsum()).astype(np.int32)
    return sparse.csr_array((lengths[linked], beside[linked], starts), shape=(count, count))


@dataclass(frozen=True)
class Route:
    """The way to the best of some goals, from every cell."""

    floor: Floor
    distances: Array
    following: NDArray[np.int32]

    def cells_from(self, cell: int) -> Iterator[int]:
        while cell < len(self.following):
            yield cell
            cell = int(self.following[cell])

    def waypoint(self, point: Array) -> int:
        """A cell well along the way to which `point` has a clear, straight line."""
        floor = self.floor
        cells = list(itertools.islice(self.cells_from(floor.cell_at(point)), _LOOK_AHEAD))
        for cell in (*cells[:1:-3], *cells[1:2]):
            if is_clear(floor.obstacles, point, floor.points[cell], RADIUS + _MARGIN / 4):
                return cell
        return cells[0]

    def walk(self, cell: int) -> tuple[float, int]:
        """The length of the way from a cell with its corners cut, and the goal that it ends at."""
        points, length = self.floor.points, 0.0
        while (ahead := self.waypoint(points[cell])) != cell:
            length += math.dist(points[cell], points[ahead])
            cell = ahead
        return length, cell
