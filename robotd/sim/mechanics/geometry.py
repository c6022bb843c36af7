"""The world as three tables, and the questions that compiled code asks of them. Lengths are in mm."""

import math
from typing import Any

import numpy as np

from robotd.sim.mechanics.body import inner

# A row of `solids` is a segment, or a circle whose two ends coincide.
X1, Y1, X2, Y2, RADIUS, REFLECTANCE = range(6)

# A row of `regions` is a circle, or a polygon inside that circle whose corners are rows of `corners`.
KIND, CENTER_X, CENTER_Y, REACH, FIRST_CORNER, CORNER_COUNT, AMOUNT, SENSOR, HOLD_S = range(9)
# numpy's integers, because numba compiles a function again for each plain constant that it is passed.
LEDGE, DARK, VIRTUAL_WALL, DOCK, STALL, RATTLE, NOISE, OFF_LIMITS = np.arange(8)

FAR = 1e9


@inner
def region_at(regions: Any, corners: Any, kind: int, x: float, y: float) -> int:
    """The first region of this kind that holds the point, or -1."""
    for row in range(len(regions)):
        if regions[row, KIND] != kind:
            continue
        dx, dy, reach = x - regions[row, CENTER_X], y - regions[row, CENTER_Y], regions[row, REACH]
        if dx * dx + dy * dy > reach * reach:
            continue
        first, count = int(regions[row, FIRST_CORNER]), int(regions[row, CORNER_COUNT])
        inside = count == 0
        previous = first + count - 1
        for corner in range(first, first + count):
            ax, ay, bx, by = (
                corners[previous, 0],
                corners[previous, 1],
                corners[corner, 0],
                corners[corner, 1],
            )
            if (ay > y) != (by > y) and x < ax + (y - ay) * (bx - ax) / (by - ay):
                inside = not inside
            previous = corner
        if inside:
            return row
    return -1


@inner
def offset_from(solids: Any, row: int, x: float, y: float) -> tuple[float, float]:
    """The vector to a point from the nearest point of a solid's centre line."""
    ex, ey = solids[row, X2] - solids[row, X1], solids[row, Y2] - solids[row, Y1]
    dx, dy = x - solids[row, X1], y - solids[row, Y1]
    along, length_squared = dx * ex + dy * ey, ex * ex + ey * ey
    if along <= 0.0:
        return dx, dy
    share = 1.0 if along >= length_squared else along / length_squared
    return dx - share * ex, dy - share * ey


@inner
def nearest_solid(solids: Any, x: float, y: float) -> tuple[float, float, float]:
    """The distance from a point to the nearest surface, and the unit vector away from that surface."""
    gap, away_x, away_y = FAR, 1.0, 0.0
    for row in range(len(solids)):
        dx, dy = offset_from(solids, row, x, y)
        reach = gap + solids[row, RADIUS]
        if dx * dx + dy * dy < reach * reach:
            distance = math.sqrt(dx * dx + dy * dy) + 1e-12
            gap, away_x, away_y = distance - solids[row, RADIUS], dx / distance, dy / distance
    return gap, away_x, away_y


@inner
def ray_to_circle(dx: float, dy: float, radius: float, ux: float, uy: float) -> tuple[float, float]:
    """The distance along a unit ray to a circle centred (dx, dy) away, and the cosine of incidence."""
    along, across = dx * ux + dy * uy, dx * uy - dy * ux
    if along <= 0.0 or abs(across) >= radius:
        return FAR, 0.0
    half_chord = math.sqrt(radius * radius - across * across)
    return max(along - half_chord, 0.0), half_chord / radius


@inner
def ray_to_solid(solids: Any, row: int, x: float, y: float, ux: float, uy: float) -> tuple[float, float]:
    dx, dy = solids[row, X1] - x, solids[row, Y1] - y
    if solids[row, RADIUS] > 0.0:
        return ray_to_circle(dx, dy, solids[row, RADIUS], ux, uy)  # type: ignore[no-any-return]
    ex, ey = solids[row, X2] - solids[row, X1], solids[row, Y2] - solids[row, Y1]
    cross = ux * ey - uy * ex
    if abs(cross) < 1e-9:
        return FAR, 0.0
    distance, share = (dx * ey - dy * ex) / cross, (dx * uy - dy * ux) / cross
    if distance < -1e-3 or share < 0.0 or share > 1.0:
        return FAR, 0.0
    return max(distance, 0.0), abs(cross) / math.sqrt(ex * ex + ey * ey)
