"""Messages of any size, carried from the loop to a writer in pieces that a pipe takes whole."""

import time
from collections import deque
from collections.abc import Callable

MAX_PIECE_BYTES = 64 * 1024
PATIENCE_S = 30.0
_FIRST, _LAST = 1, 2

Send = Callable[[bytes], bool]


class Outbox:
    """Holds what the writer has not taken yet. Its owner bounds it by watching `waiting_bytes`."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._messages: deque[bytes | memoryview] = deque()
        self._sent_bytes = 0
        self.waiting_bytes = 0

    def put(self, message: bytes | memoryview) -> None:
        self._messages.append(message)
        self.waiting_bytes += len(message)

    def pump(self, most_pieces: int) -> bool:
        """Sends without waiting. False if the writer had no room."""
        for _ in range(most_pieces):
            if not self._messages:
                break
            message, start = self._messages[0], self._sent_bytes
            end = min(start + MAX_PIECE_BYTES - 1, len(message))
            is_last = end == len(message)
            flags = _FIRST * (start == 0) + _LAST * is_last
            if not self._send(bytes((flags,)) + memoryview(message)[start:end]):
                return False
            self.waiting_bytes -= end - start
            self._sent_bytes = 0 if is_last else end
            if is_last:
                self._messages.popleft()
        return True

    def drain(self) -> bool:
        """Waits until all is sent, so it is not for use in a tick. False if the writer stopped taking."""
        progress_s = time.monotonic()
        while self._messages:
            if self.pump(1):
                progress_s = time.monotonic()
            elif time.monotonic() - progress_s > PATIENCE_S:
                return False
            else:
                time.sleep(0.001)
        return True

    def clear(self) -> None:
        self._messages.clear()
        self._sent_bytes = self.waiting_bytes = 0


class Inbox:
    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def take(self, piece: bytes) -> bytes | None:
        """The message that this piece completes. One whose beginning was missed is ignored."""
        if piece[0] & _FIRST:
            self._parts = [piece[1:]]
        elif self._parts:
            self._parts.append(piece[1:])
        if not (piece[0] & _LAST and self._parts):
            return None
        message, self._parts = b"".join(self._parts), []
        return message
