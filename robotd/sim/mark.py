"""Tells the emulator's ports from any other terminal, such as a serial bridge to a real robot.

The mark is a window size that no window has. It goes with the terminal, by whatever name that is opened.
"""

import os
import termios

_ROWS_AND_COLUMNS = (int.from_bytes(b"ro"), int.from_bytes(b"bo"))


def mark_as_emulator(terminal: int) -> None:
    termios.tcsetwinsize(terminal, _ROWS_AND_COLUMNS)


def is_emulator(terminal: int) -> bool:
    try:
        return termios.tcgetwinsize(terminal) == _ROWS_AND_COLUMNS
    except termios.error:
        return False


def leads_to_emulator(path: str) -> bool:
    if not os.path.realpath(path).startswith("/dev/pts/"):
        return False  # Opening a real port would move its modem lines.
    try:
        terminal = os.open(path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        return is_emulator(terminal)
    finally:
        os.close(terminal)
