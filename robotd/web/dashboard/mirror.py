"""What the dashboard knows of the daemon. The feed fills it, and browsers only ever read it."""

import contextlib
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robotd.arrays import Singles
from robotd.compiler.questions import Question
from robotd.config.emulator import Furnishing
from robotd.config.loader import ConfigFile
from robotd.daemon.telemetry import DEMON_COLUMNS, MOST_FOLLOWED, ROBOT_COLUMNS, Kind, encode_request
from robotd.errors import RobotdError
from robotd.scoring.returns import TRACKS, true_returns
from robotd.sim.mechanics.world import load_world, scenes_of
from robotd.sim.remote import Remote
from robotd.store.state_dir import EMULATOR
from robotd.web.dashboard.demon_table import DemonTable
from robotd.web.pages import pack


class Positions:
    KEYS = ("x_mm", "y_mm", "heading_deg", "ball_x_mm", "ball_y_mm")

    def __init__(self, state_dir: Path, config: ConfigFile) -> None:
        self.world: dict[str, Any] | None = None  # None on a robot
        self._truth = Remote(state_dir / EMULATOR).truth
        self._config = config
        self._worlds: list[tuple[int, dict[str, Any]]] = []

    def places(self, status: dict[str, Any]) -> dict[str, float]:
        """Values for KEYS, as far as they are known."""
        if not status["emulated"]:
            return {key: status["pose"][key] for key in self.KEYS[:3]}
        try:
            truth = self._truth()
        except RobotdError:
            return {}
        self._worlds = self._worlds or self._load_worlds()
        self.world = next(world for from_ns, world in reversed(self._worlds) if from_ns <= truth["time_ns"])
        return dict(zip(self.KEYS, [*truth["pose"], *(truth["ball"] or ())], strict=False))

    def _load_worlds(self) -> list[tuple[int, dict[str, Any]]]:
        """A world file that has gone since the start leaves a bare floor."""
        with contextlib.suppress(RobotdError):
            scenes = scenes_of(load_world(self._config).value)
            return [(scene.from_ns, scene.things.model_dump(exclude={"changes"})) for scene in scenes]
        return [(0, Furnishing().model_dump())]


HISTORY_TICKS = 24_000


class History:
    """Ticks are numbered from the first one seen. A track is NaN wherever it was not given."""

    def __init__(self) -> None:
        self.end = 0
        self._rings: dict[str, Singles] = {}
        self._given_until: dict[str, int] = {}

    @property
    def start(self) -> int:
        return max(0, self.end - HISTORY_TICKS)

    def append(self, ticks: int, tracks: Mapping[str, ArrayLike]) -> None:
        """A single value stands for all the ticks."""
        places = np.arange(self.end, self.end + ticks) % HISTORY_TICKS
        self.end += ticks
        for key in tracks:
            if key not in self._rings:
                self._rings[key] = np.full(HISTORY_TICKS, np.nan, np.float32)
            self._given_until[key] = self.end
        for key, ring in list(self._rings.items()):
            ring[places] = tracks.get(key, np.nan)
            if self._given_until[key] <= self.start:
                self.forget(key)

    def read(self, key: str, since: int) -> Singles:
        """`since` must lie from `start` to `end`."""
        if key not in self._rings:
            return np.full(self.end - since, np.nan, np.float32)
        return self._rings[key].take(np.arange(since, self.end), mode="wrap")

    def latest(self, key: str) -> float:
        return float(self.read(key, self.end - 1)[0])

    def forget(self, key: str) -> None:
        self._rings.pop(key, None)
        self._given_until.pop(key, None)


SHOWN_S = 120
# Followed from the start, so that a page opens with their past.
ALWAYS_FOLLOWED = 8
_UNWANTED_AFTER_S = 3


class Mirror:
    """One run of one daemon. Its user holds a lock around every call."""

    def __init__(self, state_dir: Path, about: dict[str, Any], config: bytes) -> None:
        self.history = History()
        self.status: dict[str, Any] = {}
        self._learners: dict[str, Any] = {}
        self._questions: dict[str, Question] = {}
        self._asked_s: dict[str, float] = {}
        self._describe(about, config)
        self._positions = Positions(state_dir, self.demon_table.config)

    def take(self, kind: Kind, head: dict[str, Any], body: bytes) -> None:
        takers = {
            "about": self._describe,
            "ticks": self._add_ticks,
            "demons": self._add_demons,
            "pool": self._add_pool,
        }
        takers[kind](head, body)

    def request(self) -> bytes:
        return encode_request(self.about["generation"], list(self.followed.values()))

    def _describe(self, about: dict[str, Any], config: bytes) -> None:
        """After a reload, a demon keeps its past if it keeps its name and its question."""
        self.about, self.demon_table = about, DemonTable(about, config.decode())
        self.edition = uuid.uuid4().hex
        self._means = dict.fromkeys(DEMON_COLUMNS[1:3], np.nan)
        self._watched = [self.demon_table.catalog.name(demon) for demon in about["watched"][:ALWAYS_FOLLOWED]]
        earlier, self._questions = self._questions, {}
        self.followed: dict[str, int] = {}
        for name in (*self._watched, *earlier):
            self._follow(name)
        for name, question in earlier.items():
            if self._questions.get(name) != question:
                self._forget_past(name)

    def _add_ticks(self, head: dict[str, Any], body: bytes) -> None:
        ticks, self.status, self._learners = head["ticks"], head["status"], head["learners"]
        keys = [*ROBOT_COLUMNS, *(f"signal/{name}" for name in self.about["signals"])]
        robot, demons = np.split(np.frombuffer(body, np.float32), [ticks * len(keys)])
        tracks = dict(zip(keys, robot.reshape(ticks, -1).T, strict=True))
        names = {demon: name for name, demon in self.followed.items()}
        for demon, rows in zip(head["demons"], demons.reshape(-1, len(TRACKS), ticks), strict=True):
            if name := names.get(demon):
                tracks |= {f"{track}/{name}": row for track, row in zip(TRACKS, rows, strict=True)}
        world = self._positions.world
        self.history.append(
            ticks, tracks | self._means | self._chances() | self._positions.places(self.status)
        )
        if self._positions.world is not world:
            self.edition = uuid.uuid4().hex

    def _add_demons(self, head: dict[str, Any], body: bytes) -> None:
        columns, part = (
            self.demon_table.columns,
            np.frombuffer(body, np.float32).reshape(len(DEMON_COLUMNS), -1),
        )
        end = head["first"] + part.shape[1]
        columns[:, head["first"] : end] = part
        if end == columns.shape[1] > 0:
            self._means = dict(zip(DEMON_COLUMNS[1:3], columns[1:3].mean(axis=1).tolist(), strict=True))

    def _add_pool(self, head: dict[str, Any], body: bytes) -> None:
        """A demon's past is no answer to the question that weeding has given it since."""
        self.demon_table.take_pool(head, body)
        for name, demon in self.followed.items():
            if (question := self.demon_table.question(demon)) != self._questions[name]:
                self._questions[name], self.edition = question, uuid.uuid4().hex
                self._forget_past(name)

    def news(self, edition: str, since: int, demons: Sequence[str], signals: Sequence[str]) -> dict[str, Any]:
        """What a page lacks that has this edition up to `since`. A track is [first tick, values]."""
        history = self.history
        oldest = max(history.start, history.end - round(SHOWN_S / self.about["period_s"]))
        afresh = edition != self.edition or not oldest <= since <= history.end
        since = oldest if afresh else since
        keys = [*ROBOT_COLUMNS, *self._means, *self._chances(), *Positions.KEYS]
        keys += [f"signal/{name}" for name in ("bump", *signals)]
        tracks = {key: [since, pack(history.read(key, since))] for key in keys}
        shown = {}
        for name in demons:
            if self._follow(name):
                self._asked_s[name] = time.monotonic()
                question = self._questions[name]
                shown[name] = question._asdict()
                for track in ("prediction", *question.signals):
                    tracks[f"{track}/{name}"] = [since, pack(history.read(f"{track}/{name}", since))]
                tracks[f"return/{name}"] = self._new_returns(name, oldest, since)
            elif self.demon_table.catalog.find(name) is not None:
                shown[name] = {"crowded_out": True}
        news: dict[str, Any] = {
            "edition": self.edition,
            "end": history.end,
            "status": self.status,
            "readings": {name: history.latest(f"signal/{name}") for name in self.about["signals"]},
            "learners": self._learners,
            "weeding": self.demon_table.weeding,
            "demons": shown,
            "tracks": tracks,
        }
        if afresh:
            news["about"] = {
                **self.about,
                "watched": self._watched,
                "config_file": Path(self.about["config_file"]).name,
            }
            news["about"]["world"] = self._positions.world
            del news["about"]["hardware"]
        return news

    def _new_returns(self, name: str, oldest: int, since: int) -> list[Any]:
        """From the first return that has become known since."""
        r, z, beta = (self.history.read(f"{track}/{name}", oldest).astype(float) for track in TRACKS[1:])
        had = since - oldest
        returns = true_returns(r, z, beta)
        fresh = np.isfinite(returns)
        fresh[:had] &= np.isnan(true_returns(r[:had], z[:had], beta[:had]))
        first, last = np.flatnonzero(fresh)[[0, -1]].tolist() if fresh.any() else (0, -1)
        return [oldest + first, pack(returns[first : last + 1])]

    def _follow(self, name: str) -> bool:
        if name in self.followed:
            return True
        catalog = self.demon_table.catalog
        if (demon := catalog.find(name)) is None or catalog.name(demon) != name:
            return False
        if len(self.followed) == MOST_FOLLOWED:
            stalest = min(self.followed.keys() - self._watched, key=lambda each: self._asked_s.get(each, 0))
            if time.monotonic() - self._asked_s.get(stalest, 0) < _UNWANTED_AFTER_S:
                return False
            del self.followed[stalest], self._questions[stalest]
            self._forget_past(stalest)
        self.followed[name], self._questions[name] = demon, self.demon_table.question(demon)
        return True

    def _forget_past(self, name: str) -> None:
        self._asked_s.pop(name, None)
        for track in TRACKS:
            self.history.forget(f"{track}/{name}")

    def _chances(self) -> dict[str, float]:
        return {
            f"chance/{name}/{choice}": chance
            for name, learner in self._learners.items()
            for choice, chance in learner["chances"].items()
        }
