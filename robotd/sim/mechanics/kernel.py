"""The two ways into the emulator's compiled code."""

from typing import Any

from robotd.jit import njit
from robotd.sim.mechanics import geometry as geo
from robotd.sim.mechanics.body import STEP_NS, inner
from robotd.sim.mechanics.physics import step
from robotd.sim.mechanics.sensors import NO_IMU, sample, send_sample
from robotd.sim.mechanics.slots import STREAM_HEADER, lay_out

_lay_out = inner(lay_out)


@njit(cache=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
def run(
    bodies: Any, solids: Any, regions: Any, corners: Any, moves: Any, until_ns: int, frame_ns: int
) -> None:
    """Steps on a fixed grid, so that how a run is cut into calls changes nothing.

    With a frame period, it ends by sampling the sensors and encoding the stream's frame.
    """
    body = bodies[0]
    while body.time_ns + STEP_NS <= until_ns:
        body.time_ns += STEP_NS
        step(body, solids, regions, corners)
        if body.imu_model != NO_IMU and body.time_ns >= body.imu_due_ns:
            body.imu_due_ns += body.imu_period_ns
            send_sample(body, regions)
    if frame_ns > 0:
        sample(body, solids, regions, corners, frame_ns / 1e9)
        if body.frame_length > 0:
            _lay_out(body.slots, moves, body.frame_length, body.frame)
            total = 0 if body.header_in_checksum else -STREAM_HEADER
            for at in range(body.frame_length - 1):
                total += body.frame[at]
            body.frame[body.frame_length - 1] = -total & 0xFF


@njit(cache=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
def clearance_mm(solids: Any, regions: Any, corners: Any, x: float, y: float) -> Any:
    """From a point to the nearest solid; 0 inside furniture and beyond a ledge."""
    if geo.region_at(regions, corners, geo.OFF_LIMITS, x, y) >= 0:
        return 0.0
    return geo.nearest_solid(solids, x, y)[0]
