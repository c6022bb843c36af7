"""When ticks are due. Deadlines are absolute, so that lateness never adds up."""

import math

# Learning leaves the end of each tick free: stock kernels throttle a real-time task above 95% of a core.
_LEARNING_SHARE = 0.9


class Schedule:
    def __init__(self, start_ns: int, period_ns: int, seconds: float | None) -> None:
        self.next_due_ns = start_ns
        self._period_ns = period_ns
        self._free_ns = round((1 - _LEARNING_SHARE) * period_ns)
        self._ticks_left = math.inf if seconds is None else max(1, round(seconds * 1e9 / period_ns))

    @property
    def finished(self) -> bool:
        return self._ticks_left <= 0

    def begin_tick(self, now_ns: int) -> int:
        """Returns the number of ticks whose whole period has gone by. Those are skipped."""
        missed = max(0, now_ns - self.next_due_ns) // self._period_ns
        self.next_due_ns += (missed + 1) * self._period_ns
        missed = int(min(missed, self._ticks_left - 1))
        self._ticks_left -= missed + 1
        return missed

    def learning_deadline_ns(self, now_ns: int, budget_ns: int) -> int:
        return min(now_ns + budget_ns, self.next_due_ns - self._free_ns)
