from robotd.api.runs import collect
from robotd.offline.replay.command import Replay, replay


def played(playback):
    """All of it, as an api.Run."""
    return collect(playback)


def verify(*paths):
    return replay(Replay(paths, verify=True)).fields
