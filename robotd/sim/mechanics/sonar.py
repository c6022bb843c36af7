"""A range sensor on the rim. Only a robot that has one compiles it."""

import math
from typing import Any

from robotd.jit import njit
from robotd.sim.mechanics import geometry as geo

RANGE_MM = 4000.0
_HALF_BEAM_RAD = math.radians(15)


@njit(cache=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
def range_mm(bodies: Any, solids: Any, bearing_rad: float) -> float:
    """The nearest echo along the middle and the edges of its beam."""
    body, nearest = bodies[0], RANGE_MM
    facing = body.heading_rad + bearing_rad
    x, y = body.x_mm + body.radius_mm * math.cos(facing), body.y_mm + body.radius_mm * math.sin(facing)
    for ray in range(-1, 2):
        ux, uy = math.cos(facing + ray * _HALF_BEAM_RAD), math.sin(facing + ray * _HALF_BEAM_RAD)
        for row in range(len(solids)):
            nearest = min(nearest, geo.ray_to_solid(solids, row, x, y, ux, uy)[0])
        if body.ball_radius_mm > 0:
            dx, dy = body.ball_x_mm - x, body.ball_y_mm - y
            nearest = min(nearest, geo.ray_to_circle(dx, dy, body.ball_radius_mm, ux, uy)[0])
    return nearest
