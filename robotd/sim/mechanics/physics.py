"""One step of motion: wheels, floor, contacts, toys, motor current and what an accelerometer feels."""

import math
from typing import Any

from robotd.sim.mechanics.body import LEFT, RIGHT, STEP_S, inner
from robotd.sim.mechanics.geometry import (
    AMOUNT,
    CENTER_X,
    CENTER_Y,
    LEDGE,
    RADIUS,
    RATTLE,
    STALL,
    nearest_solid,
    offset_from,
    region_at,
)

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


# A wheel closes its speed error at error / WHEEL_LAG_S + CREEP, within the motor's and the tyre's limits.
WHEEL_LAG_S = 0.04
CREEP_MM_S2 = 600.0
SPEED_UP_MM_S2 = 1500.0
BRAKE_MM_S2 = 3000.0

BUMPER_TRAVEL_MM = 3.0
BUMPER_EDGE_COS = math.cos(math.radians(85))
BUMPER_BOTH_SIN = math.sin(math.radians(18))
WALL_FRICTION = 0.6
CASTER_AHEAD = 0.72  # of the body's radius

STALL_MA = 1150.0
SLIP_MA = 260.0
CURRENT_LAG_S = 0.08
OVERLOAD_MA = 850.0
ELECTRONICS_MA = 130.0
CHARGER_MA = 1300.0
ACCEL_FILTER = 0.4  # per step: a bandwidth of about 16 Hz
SHAKE_DECAY = 0.9  # per step: an impact rings for about 50 ms


@inner
def _feel_floor(body: Any, regions: Any, corners: Any, cos: float, sin: float) -> None:
    x, y, half = body.x_mm, body.y_mm, body.wheel_base_mm / 2
    ahead = CASTER_AHEAD * body.radius_mm
    left = region_at(regions, corners, LEDGE, x - half * sin, y + half * cos) >= 0
    right = region_at(regions, corners, LEDGE, x + half * sin, y - half * cos) >= 0
    caster = region_at(regions, corners, LEDGE, x + ahead * cos, y + ahead * sin) >= 0
    if not body.fallen and ((left and right) or region_at(regions, corners, LEDGE, x, y) >= 0):
        body.fallen = True
        body.shake_m_s2 = 40.0
    airborne = body.lifted or body.fallen
    body.dropped[LEFT] = left or airborne
    body.dropped[RIGHT] = right or airborne
    body.caster_dropped = caster or airborne


@inner
def _feel_stall(body: Any, regions: Any, corners: Any, cos: float, sin: float) -> None:
    """A stall spot is a wedge: the wheels can turn the robot or back it out, but not drive it deeper."""
    spot = -1 if body.lifted else region_at(regions, corners, STALL, body.x_mm, body.y_mm)
    body.in_stall_spot = spot >= 0
    body.stalled = body.jammed and (body.target_mm_s[LEFT] != 0 or body.target_mm_s[RIGHT] != 0)
    body.overcurrent_after_s = 0.3
    if spot >= 0 and not body.jammed:
        inward = (regions[spot, CENTER_X] - body.x_mm) * cos + (regions[spot, CENTER_Y] - body.y_mm) * sin
        body.stalled = inward * (body.target_mm_s[LEFT] + body.target_mm_s[RIGHT]) > 0
        body.overcurrent_after_s = regions[spot, AMOUNT]


@inner
def _turn_wheel(body: Any, side: int) -> float:
    """Returns how far the wheel moved its side of the robot."""
    target, before = body.target_mm_s[side], body.wheel_mm_s[side]
    error = (0.0 if body.stalled else target if target != 0 else body.pushed_mm_s) - before
    limit = BRAKE_MM_S2 if error * before < 0 else SPEED_UP_MM_S2
    change = min(abs(error), min(abs(error) / WHEEL_LAG_S + CREEP_MM_S2, limit) * STEP_S)
    speed = body.wheel_mm_s[side] = before + math.copysign(change, error)
    turned_mm = (before + speed) / 2 * STEP_S
    # One channel cannot tell direction, so the firmware takes it from the command.
    counts = abs(turned_mm) / body.mm_per_count
    body.counts[side] += -counts if target < 0 else counts

    load_ma = 0.0
    if target != 0:
        load_ma = 55.0 + 0.22 * abs(speed) + (0.15 * change / STEP_S if error * target > 0 else 0.0)
        if body.stalled:
            load_ma = STALL_MA
        elif body.blocked or body.in_stall_spot:
            load_ma += SLIP_MA
    current = body.current_ma[side]
    current += (math.copysign(load_ma, target) - current) * (STEP_S / CURRENT_LAG_S)
    body.current_ma[side] = current if abs(current) > 1e-3 else 0.0
    body.overload_s[side] = body.overload_s[side] + STEP_S if abs(current) > OVERLOAD_MA else 0.0
    return 0.0 if body.dropped[side] != 0 else turned_mm * body.wheel_scale


@inner
def _nearest_barrier(body: Any, solids: Any, x: float, y: float) -> tuple[float, float, float]:
    gap, away_x, away_y = nearest_solid(solids, x, y)
    if body.ball_radius_mm > 0:
        dx, dy = x - body.ball_x_mm, y - body.ball_y_mm
        distance = math.sqrt(dx * dx + dy * dy) + 1e-12
        if distance - body.ball_radius_mm < gap:
            gap, away_x, away_y = distance - body.ball_radius_mm, dx / distance, dy / distance
    return gap - body.radius_mm, away_x, away_y


@inner
def _slide(body: Any, solids: Any, dx: float, dy: float) -> float:
    """Moves as far as the solids allow, and returns the gap that is left."""
    x, y = body.x_mm + dx, body.y_mm + dy
    gap, away_x, away_y = _nearest_barrier(body, solids, x, y)
    body.blocked = gap < -1e-6
    if body.blocked:
        # Friction takes its share of the motion along the surface: a square hit does not slide at all.
        along = dy * away_x - dx * away_y
        held = math.copysign(min(abs(along), -gap * WALL_FRICTION), along)
        x += -gap * away_x + held * away_y
        y += -gap * away_y - held * away_x
        gap, away_x, away_y = _nearest_barrier(body, solids, x, y)
        if gap < -1e-6:
            x, y = x - gap * away_x, y - gap * away_y
            if _nearest_barrier(body, solids, x, y)[0] < -1e-3:
                x, y = body.x_mm, body.y_mm  # wedged between two solids
    body.x_mm, body.y_mm = x, y
    return gap  # type: ignore[no-any-return]


@inner
def _bumper_bits(body: Any, dx: float, dy: float, radius: float, cos: float, sin: float) -> int:
    """Bit 0 is the right switch and bit 1 the left, for a solid whose centre is (dx, dy) away."""
    distance = math.sqrt(dx * dx + dy * dy)
    if (
        distance - radius > body.radius_mm + BUMPER_TRAVEL_MM
        or dx * cos + dy * sin < BUMPER_EDGE_COS * distance
    ):
        return 0
    leftward = (dy * cos - dx * sin) / distance
    return (1 if leftward < BUMPER_BOTH_SIN else 0) | (2 if leftward > -BUMPER_BOTH_SIN else 0)


@inner
def _press_bumper(body: Any, solids: Any, gap: float, cos: float, sin: float) -> None:
    bits = 0
    if gap <= BUMPER_TRAVEL_MM and not body.lifted:
        for row in range(len(solids)):
            dx, dy = offset_from(solids, row, body.x_mm, body.y_mm)
            bits |= _bumper_bits(body, -dx, -dy, solids[row, RADIUS], cos, sin)
        if body.ball_radius_mm > 0:
            dx, dy = body.ball_x_mm - body.x_mm, body.ball_y_mm - body.y_mm
            bits |= _bumper_bits(body, dx, dy, body.ball_radius_mm, cos, sin)
    if bits != 0 and body.bumper == 0:
        body.bumps += 1
    body.bumper = bits
    body.bumper_seen |= bits


@inner
def _feel_motion(body: Any, vx: float, vy: float, cos: float, sin: float) -> None:
    ax, ay = (vx - body.vx_mm_s) / (1000 * STEP_S), (vy - body.vy_mm_s) / (1000 * STEP_S)
    body.vx_mm_s, body.vy_mm_s = vx, vy
    # The tiny offsets keep decaying values from becoming denormal, which is slow.
    body.felt_m_s2[0] += ACCEL_FILTER * (ax * cos + ay * sin + 1e-20 - body.felt_m_s2[0])
    body.felt_m_s2[1] += ACCEL_FILTER * (ay * cos - ax * sin + 1e-20 - body.felt_m_s2[1])
    impact = 0.1 * math.sqrt(ax * ax + ay * ay) if body.blocked else 0.0
    body.shake_m_s2 = max(body.shake_m_s2 * SHAKE_DECAY, impact, 1e-20)


@inner
def _draw_power(body: Any) -> None:
    if body.charging:
        body.battery_ma = CHARGER_MA if body.charge_mah < body.capacity_mah else 0.0
    else:
        body.battery_ma = -ELECTRONICS_MA - abs(body.current_ma[LEFT]) - abs(body.current_ma[RIGHT])
    if body.charging or body.battery_drains:
        body.charge_mah = min(max(body.charge_mah + body.battery_ma * STEP_S / 3600, 0.0), body.capacity_mah)


@inner
def step(body: Any, solids: Any, regions: Any, corners: Any) -> None:
    cos, sin = math.cos(body.heading_rad), math.sin(body.heading_rad)
    if len(regions) > 0 or body.lifted or body.jammed or body.stalled or body.caster_dropped:
        _feel_floor(body, regions, corners, cos, sin)
        _feel_stall(body, regions, corners, cos, sin)
    left_counts, right_counts = body.counts[LEFT], body.counts[RIGHT]
    left_mm, right_mm = _turn_wheel(body, LEFT), _turn_wheel(body, RIGHT)
    left_counts, right_counts = body.counts[LEFT] - left_counts, body.counts[RIGHT] - right_counts
    body.distance_mm += (left_counts + right_counts) / 2 * body.mm_per_count
    body.angle_deg += math.degrees((right_counts - left_counts) * body.mm_per_count / body.wheel_base_mm)

    forward_mm, turn_rad = (left_mm + right_mm) / 2, (right_mm - left_mm) / body.wheel_base_mm
    # Along the heading at the middle of the step.
    dx, dy = forward_mm * (cos - sin * turn_rad / 2), forward_mm * (sin + cos * turn_rad / 2)
    x, y = body.x_mm, body.y_mm
    if body.ball_radius_mm > 0:
        push_ball(body, dx, dy)
        roll_ball(body, solids)
    gap = _slide(body, solids, dx, dy)
    dx, dy = body.x_mm - x, body.y_mm - y
    body.travelled_mm += math.sqrt(dx * dx + dy * dy)
    body.heading_rad += turn_rad
    if abs(body.heading_rad) > math.pi:
        body.heading_rad -= math.copysign(2 * math.pi, body.heading_rad)
    body.yaw_rad += turn_rad
    body.turn_rad_s = turn_rad / STEP_S
    _press_bumper(body, solids, gap, cos, sin)
    _feel_motion(body, dx / STEP_S, dy / STEP_S, cos, sin)
    if body.rattle_hold_s > 0:
        swing_rattle(body, regions, corners)
    _draw_power(body)
