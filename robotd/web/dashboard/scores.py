"""Every demon's score from the daemon's feed, read as a dashboard does, or from its checkpoint."""

import contextlib
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robotd.arrays import Singles
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.catalog import Catalog
from robotd.compiler.questions import question_of
from robotd.config.loader import ConfigFile
from robotd.daemon.telemetry import DEMON_COLUMNS, Kind, decode
from robotd.errors import InputError, Location, RobotdError
from robotd.offline.check.ask import as_saved, newest_files
from robotd.offline.check.summary import build_for_check
from robotd.offline.knowledge.answers import saved_blueprint
from robotd.offline.knowledge.command import newest_checkpoint
from robotd.processes import socket_address
from robotd.scoring.record import FIGURES, summary_of
from robotd.scoring.returns import for_log
from robotd.store.checkpoint.file import CheckpointFile
from robotd.store.checkpoint.matching import FRESH
from robotd.store.pieces import MAX_PIECE_BYTES, Inbox
from robotd.store.state_dir import TELEMETRY_SOCKET, known_state_dirs
from robotd.web.dashboard.mirror import Mirror

_PATIENCE_S = 5.0
_Message = tuple[Kind, dict[str, Any], bytes]


class HordeScores(NamedTuple):
    source: str  # in words
    catalog: Catalog
    figures: Singles  # [FIGURES, demon]
    question: Callable[[int], str]

    def fields(self, demon: int) -> dict[str, Any]:
        known = for_log(**dict(zip(FIGURES, self.figures[:, demon].tolist(), strict=True)))
        asked = {"demon": self.catalog.name(demon), "question": self.question(demon)}
        return {**asked, **dict.fromkeys(FIGURES), **known}

    def summary(self) -> dict[str, float]:
        return summary_of(self.figures)

    def ranking(self) -> tuple[list[int], list[int]]:
        """The tested demons, best first, and the untested."""
        order, untested = np.argsort(-self.figures[0], kind="stable"), np.isnan(self.figures[0])
        return order[~untested[order]].tolist(), np.flatnonzero(untested).tolist()


def read_scores(config: ConfigFile | None, state_dir: Path | None) -> HordeScores:
    """A daemon that runs another config than the one named is passed over."""
    for folder in known_state_dirs(state_dir):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, ConnectionError):
            (_, about, text), *messages = _one_sweep(folder)
            if config is None or config.text == text.decode():
                return _from_feed(Mirror(folder, about, text), messages)
    return _from_state_dir(config, state_dir)


def _from_feed(mirror: Mirror, messages: list[_Message]) -> HordeScores:
    for message in messages:
        mirror.take(*message)
    table = mirror.demon_table
    figures = table.columns[[DEMON_COLUMNS.index(name) for name in FIGURES]]
    return HordeScores("the running daemon", table.catalog, figures, lambda d: table.question(d).caption)


def _one_sweep(state_dir: Path) -> list[_Message]:
    """Kept unread until it is whole, since the daemon drops a reader that falls behind."""
    messages: list[_Message] = []
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as daemon:
        daemon.settimeout(_PATIENCE_S)
        try:
            with socket_address(state_dir / TELEMETRY_SOCKET) as address:
                daemon.connect(address)
            inbox = Inbox()
            while piece := daemon.recv(MAX_PIECE_BYTES):
                if whole := inbox.take(piece):
                    kind, head, _ = message = decode(whole)
                    if kind == "about":
                        messages = [message]
                    elif kind == "demons" and head["first"] == 0 and len(messages) > 1:
                        return messages
                    elif kind != "ticks":
                        messages.append(message)
        except PermissionError:
            cause = f"you may not read the daemon in {state_dir}"
            raise RobotdError(cause, "Join its group, and log in again.") from None
        except (TimeoutError, BlockingIOError):
            cause = (
                f"the daemon in {state_dir} does not answer: it is hung, or feeds three dashboards already"
            )
            raise RobotdError(cause, "Close a dashboard, or try `robotd status`.") from None
    raise ConnectionResetError


def read_checkpoint_scores(path: Path) -> HordeScores:
    file = CheckpointFile(path)
    return _from_files(saved_blueprint(file), [file], path)


def _from_state_dir(config: ConfigFile | None, state_dir: Path | None) -> HordeScores:
    if config is None:
        return read_checkpoint_scores(newest_checkpoint(state_dir).path)
    files = newest_files(config.value.checkpoints, state_dir)
    return _from_files(build_for_check(config), files, known_state_dirs(state_dir)[0])


def _from_files(blueprint: Blueprint, files: Sequence[CheckpointFile], place: Path) -> HordeScores:
    agent, found = as_saved(blueprint, files)
    if not len(used := np.setdiff1d(found.source, FRESH)):
        cause = "no checkpoint here holds any of these demons"
        raise InputError(
            cause, "Run the config first, or name another state directory.", Location(str(place))
        )
    blueprint, figures = agent.blueprint, agent.scoreboard.figures(agent.blueprint.slot_of)
    source = str(files[used[0]].path)
    return HordeScores(source, blueprint.catalog, figures, lambda d: question_of(blueprint, d).caption)
