"""The ball and the rattle."""

import math
from typing import Any

from robotd.sim.body import STEP_S, inner
from robotd.sim.geometry import RATTLE, nearest_solid, region_at

ROBOT_KG = 3.5
BOUNCE = 0.6


@inner
def push_ball(body: Any, dx: float, dy: float) -> None:
    """Lets the ball bounce off the robot, which is about to move by (dx, dy)."""
    nx, ny = body.ball_x_mm - body.x_mm - dx, body.ball_y_mm - body.y_mm - dy
    distance = math.sqrt(nx * nx + ny * ny) + 1e-12
    if distance > body.radius_mm + body.ball_radius_mm:
        return
    nx, ny = nx / distance, ny / distance
    closing_mm_s = (dx / STEP_S - body.ball_vx_mm_s) * nx + (dy / STEP_S - body.ball_vy_mm_s) * ny
    if closing_mm_s <= 0:
        return
    if body.ball_still_s > 0:
        body.ball_pushes += 1
    kick_mm_s = (1 + BOUNCE) * closing_mm_s * ROBOT_KG / (ROBOT_KG + body.ball_mass_kg)
    body.ball_vx_mm_s += kick_mm_s * nx
    body.ball_vy_mm_s += kick_mm_s * ny
    # The wheels hold their speed, so the recoil is only a shudder.
    body.shake_m_s2 = max(body.shake_m_s2, kick_mm_s * body.ball_mass_kg / ROBOT_KG / 30)


@inner
def _return_ball(body: Any) -> None:
    dx, dy = body.ball_home_x_mm - body.x_mm, body.ball_home_y_mm - body.y_mm
    clear_mm = body.radius_mm + body.ball_radius_mm + 300.0
    if body.ball_still_s > body.ball_return_s and dx * dx + dy * dy > clear_mm * clear_mm:
        body.ball_x_mm, body.ball_y_mm = body.ball_home_x_mm, body.ball_home_y_mm


@inner
def roll_ball(body: Any, solids: Any) -> None:
    speed = math.sqrt(body.ball_vx_mm_s**2 + body.ball_vy_mm_s**2)
    if speed == 0:
        body.ball_still_s += STEP_S
        _return_ball(body)
        return
    body.ball_still_s = 0.0
    kept = max(0.0, 1 - body.ball_drag_mm_s2 * STEP_S / speed)
    vx, vy = body.ball_vx_mm_s * kept, body.ball_vy_mm_s * kept
    x, y = body.ball_x_mm + vx * STEP_S, body.ball_y_mm + vy * STEP_S
    gap, away_x, away_y = nearest_solid(solids, x, y)
    if gap < body.ball_radius_mm:
        into = (1 + BOUNCE) * min(0.0, vx * away_x + vy * away_y)
        body.ball_vx_mm_s, body.ball_vy_mm_s = vx - into * away_x, vy - into * away_y
        return
    dx, dy, touch_mm = x - body.x_mm, y - body.y_mm, body.radius_mm + body.ball_radius_mm
    into = 0.0
    if dx * dx + dy * dy >= touch_mm * touch_mm:
        body.ball_x_mm, body.ball_y_mm = x, y
    else:
        into = (1 + BOUNCE) * min(0.0, vx * dx + vy * dy) / (dx * dx + dy * dy + 1e-12)
    body.ball_vx_mm_s, body.ball_vy_mm_s = vx - into * dx, vy - into * dy


@inner
def swing_rattle(body: Any, regions: Any, corners: Any) -> None:
    """It sounds when one sustained turn promptly follows another in the opposite direction."""
    body.ringing_s = max(0.0, body.ringing_s - STEP_S)
    if abs(body.turn_rad_s) < body.rattle_turn_rad_s:
        body.swing_idle_s += STEP_S
        return
    sign = math.copysign(1.0, body.turn_rad_s)
    if sign != body.swing_sign or body.swing_idle_s > 0:
        body.swing_follows_one = (
            sign != body.swing_sign
            and body.swing_s >= body.rattle_hold_s
            and body.swing_idle_s <= body.rattle_gap_s
        )
        body.swing_sign, body.swing_s, body.swing_idle_s = sign, 0.0, 0.0
    body.swing_s += STEP_S
    if body.swing_follows_one and body.swing_s >= body.rattle_hold_s:
        body.swing_follows_one = False
        if body.rattle_anywhere or region_at(regions, corners, RATTLE, body.x_mm, body.y_mm) >= 0:
            body.ringing_s = body.rattle_ring_s
            body.rattles += 1
