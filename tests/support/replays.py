from robotd.api.runs import collect


def played(playback):
    """All of it, as an api.Run."""
    return collect(playback)
