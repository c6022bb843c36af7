"""Slow judgements of the two serial lines, for messages only: no stop depends on them."""

from robotd.robot.devices import SECOND
from robotd.robot.open_interface.stream import Base, StreamParser
from robotd.robot.state import Faults, Snapshotted

_WINDOW_NS = 3 * SECOND
_NOISY_SHARE = 0.03
_LEAST_BAD_FRAMES = 4
_SLOW_IMU_HZ = 40


class Health(Snapshotted):
    def __init__(self, parser: StreamParser, base: Base, faults: Faults) -> None:
        self._parser, self._base, self._faults = parser, base, faults
        self.due_ns: int | None = None
        self.counts = [0, 0]
        self.bad_frame_share = 0.0
        self.imu_samples = 0
        self.imu_hz = 0.0
        self.imu_had_gap = True

    def review(self, now_ns: int) -> None:
        parser, faults = self._parser, self._faults
        counts = [self._base.frames, parser.bad_frames]
        good, bad = (now - before for now, before in zip(counts, self.counts, strict=False))
        self.counts = counts
        self.bad_frame_share = bad / max(good + bad, 1)
        if bad >= _LEAST_BAD_FRAMES and self.bad_frame_share > _NOISY_SHARE:
            message = f"{self.bad_frame_share:.0%} of the base's frames are damaged. Check the cable."
            faults.begin(now_ns, "bad_frames", message)
        elif good:
            faults.end(now_ns, "bad_frames")

        if self.due_ns is not None:
            self.imu_hz = self.imu_samples * SECOND / (now_ns - self.due_ns + _WINDOW_NS)
        if self.imu_hz >= _SLOW_IMU_HZ:
            faults.end(now_ns, "imu_slow")
        elif not self.imu_had_gap:
            message = f"The IMU sends only {self.imu_hz:.0f} samples a second. Set it to 100 Hz."
            faults.begin(now_ns, "imu_slow", message)
        self.imu_had_gap = not self.imu_samples
        self.imu_samples = 0
        self.due_ns = now_ns + _WINDOW_NS
