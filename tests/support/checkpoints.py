"""Checkpoints of made-up demons, written through the real writer."""

import numpy as np

from robotd.config.schema import Config
from robotd.store.checkpoint import writer as messages
from robotd.store.checkpoint.file import Header
from robotd.store.checkpoint.folder import CheckpointStore
from robotd.store.checkpoint.layout import Action, Group, Layout
from robotd.store.checkpoint.matching import Wanted
from robotd.store.checkpoint.writer import CheckpointWriter
from robotd.store.pieces import Outbox

ROWS = 50
LAYOUT = Layout(
    groups=[Group(tilings=ROWS, axes=[])], actions=[Action(name="a", wheel_speeds=None)], shared=0
)


def keys_of(*demons):
    """A demon is a question's number, or a (question, method) pair."""
    return np.array([(d, 0) if isinstance(d, int) else d for d in demons], np.uint64).reshape(-1, 2)


def save(
    state_dir, values, *, lineage="robot", running_s=0.0, unused=False, end=True, writer=None, trained_s=None
):
    """Saves demons whose weights all equal their entry in `values`. Returns the events."""
    writer = writer or CheckpointWriter(state_dir, Config())
    events = []
    outbox = Outbox(lambda piece: events.extend(writer.handle(piece)) is None)
    header = Header(
        robotd="test",
        id=repr(values),
        lineage=lineage,
        running_s=running_s,
        rows=ROWS,
        layout=LAYOUT,
        unused=unused,
    )
    if trained_s is not None:
        header.traits["trained_s"] = "<f8"
    outbox.put(messages.keys_message(keys_of(*values), first=True))
    outbox.put(messages.begin_message(header, {}))
    for value in values.values():
        traits = np.array([(-value, trained_s)[: len(header.traits)]], header.traits_type)
        outbox.put(messages.weights_message(np.full((1, 2, ROWS), value, np.float32), traits))
    if end:
        outbox.put(messages.END_MESSAGE)
    outbox.drain()
    return events


def load(state_dir, *demons, lineage="robot", config=None):
    """Each demon's value (0 if it starts fresh), and the events."""
    store = CheckpointStore(state_dir, lineage, (config or Config()).checkpoints)
    weights = np.zeros((len(demons), 2, ROWS), np.float32)

    def put(slots, loaded, traits):
        assert len(traits) == len(loaded)
        weights[slots], all_scales[slots] = loaded, traits["scale"]

    all_scales = np.zeros(len(demons))
    store.fetch(Wanted(keys_of(*demons), LAYOUT), put)
    assert (all_scales == -weights[:, 0, 0]).all()
    assert (weights == weights[:, :1, :1]).all()
    return weights[:, 0, 0].tolist(), store.events
