"""The reasons for which the robot stands still until a person starts it."""

import math

from robotd.config.schema import SafetyConfig
from robotd.events import Level
from robotd.robot.devices import LONG_AGO, MS, SECOND
from robotd.robot.driver import Senses
from robotd.robot.state import Faults, Snapshotted

NOT_STARTED = "not_started"
_BY_BUTTON = " or press its button"
_WAY_OUT = f"run `robotd resume`{_BY_BUTTON}"
_NO_COUNTS = f"dead, or a wheel is jammed. Check the wheels, then {_WAY_OUT}."
DEAD_ENCODERS = {
    "left_encoder": f"The left wheel was driven, and its encoder did not count. It is {_NO_COUNTS}",
    "right_encoder": f"The right wheel was driven, and its encoder did not count. It is {_NO_COUNTS}",
    "encoders": f"The wheels were driven, and their encoders did not count. They are {_NO_COUNTS}",
}
_PROTECTIVE = {
    **DEAD_ENCODERS,
    "lifted": f"The robot was lifted. Put it on the floor, then {_WAY_OUT}.",
    "charger": f"The robot was put on a charger. Take it off, then {_WAY_OUT}.",
    "low_battery": f"The battery is low. Charge the robot, then {_WAY_OUT}.",
    "ledge": f"Three tries did not clear a ledge or a dark floor. Move the robot away, then {_WAY_OUT}.",
    "overcurrent": f"A wheel was overloaded three times running. Free the robot, then {_WAY_OUT}.",
}
_LOW_BATTERY_NS = 2 * SECOND  # a stall pulls the voltage down for a moment
_BATTERY_CHECK_NS = 200 * MS
_RECOVERED_PERCENT = 5
_RECOVERED_MV = 500
_EMPTY_PERCENT = 5
_CHARGED_MV = range(15_000, 17_500)  # for the 14.4 V pack of these bases
_BUTTON_BOUNCE_NS = 300 * MS
_REST_AFTER_NS = 600 * SECOND


class Holds(Snapshotted):
    def __init__(
        self, config: SafetyConfig, senses: Senses, faults: Faults, started: bool, has_button: bool
    ) -> None:
        self._has_button = has_button
        self._config, self._senses, self._faults = config, senses, faults
        self.reason: str | None = None if started else NOT_STARTED
        self.cause: str | None = None  # one that is still there, and that needs the base released
        self.attended_ns: int | None = None
        self.battery_low = False
        self.gauge_wrong = False
        self.battery_fine_ns: int | None = None
        self.button_down = True  # so that a button held at start-up is no press
        self.button_ns = LONG_AGO

    @property
    def protective(self) -> bool:
        return self.reason in _PROTECTIVE or self.cause is not None

    def why(self) -> str | None:
        if self.reason is None:
            return None
        return self._explain(self.cause or self.reason)

    def _explain(self, reason: str) -> str:
        state = "has not been started" if reason == NOT_STARTED else "is paused"
        text = _PROTECTIVE.get(reason, f"The robot {state}: {_WAY_OUT}.")
        return text if self._has_button else text.replace(_BY_BUTTON, "")

    def lets_sleep(self, now_ns: int) -> bool:
        """Only a released base can sleep and charge."""
        if self.reason is None or self.attended_ns is None:
            self.attended_ns = now_ns
        return self.cause is not None or now_ns - self.attended_ns > _REST_AFTER_NS

    def hold(self, now_ns: int, reason: str) -> None:
        if self.reason in (None, NOT_STARTED) or (reason in _PROTECTIVE and self.reason not in _PROTECTIVE):
            self.reason = reason
            self.attended_ns = now_ns
            level: Level = "warning" if reason in _PROTECTIVE else "info"
            self._faults.tell("paused", level, self.why() or "", reason=reason)

    def resume(self, now_ns: int, connected: bool) -> None:
        if self.cause and not connected:  # it is old news, and will be found again if it is still true
            self._faults.end(now_ns, self.cause)
            self.cause = None
        if self.cause:
            self._faults.tell("resume_refused", "warning", self._explain(self.cause), reason=self.cause)
        elif self.reason:
            self._faults.tell("resumed", "info", "The robot is started.", after=self.reason)
            self.reason = None

    def observe(self, now_ns: int) -> bool:
        """Looks at a new frame, and returns whether the button has just been pressed."""
        senses = self._senses
        if self.battery_fine_ns is None or now_ns - self.battery_fine_ns > _BATTERY_CHECK_NS:
            self._watch_battery(now_ns)
        cause = (
            "charger"
            if senses.charger
            else "lifted"
            if senses.lifted
            else "low_battery"
            if self.battery_low
            else None
        )
        if cause != self.cause:
            self._faults.end(now_ns, self.cause or "")
            self.cause = cause
            if cause:
                self._faults.begin(now_ns, cause, self._explain(cause))
        if cause and self.reason is None:
            self.hold(now_ns, cause)
        pressed = senses.button and not self.button_down and now_ns - self.button_ns > _BUTTON_BOUNCE_NS
        self.button_down = senses.button
        if pressed:
            self.button_ns = now_ns
        return pressed

    def battery_percent(self) -> float | None:
        return None if self.gauge_wrong else self._senses.battery_percent()

    def _judge_gauge(self) -> None:
        """With alkaline cells or a replacement pack, the gauge may read empty for good."""
        percent, senses = self._senses.battery_percent(), self._senses
        if percent is None or percent >= _EMPTY_PERCENT:
            self.gauge_wrong = False
        elif not (self.gauge_wrong or senses.charger) and (senses.battery_mv() or 0) in _CHARGED_MV:
            self.gauge_wrong = True
            message = "The battery's gauge reads empty at a charged pack's voltage. Going by the voltage."
            self._faults.tell("battery_gauge_wrong", "warning", message)

    def _watch_battery(self, now_ns: int) -> None:
        self._judge_gauge()
        # A base that talks at 0 V does not measure its voltage.
        percent, voltage_mv = self.battery_percent(), self._senses.battery_mv() or math.inf
        least_percent = self._config.low_battery_percent + _RECOVERED_PERCENT * self.battery_low
        least_mv = self._config.low_battery_mv + _RECOVERED_MV * self.battery_low
        if voltage_mv > least_mv and (percent is None or percent > least_percent):
            self.battery_low = False
            self.battery_fine_ns = now_ns
        elif self.battery_fine_ns is None or now_ns - self.battery_fine_ns >= _LOW_BATTERY_NS:
            self.battery_low = True
