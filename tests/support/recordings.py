"""A run on the virtual clock with the real recorder and checkpointer, whose disk can stall."""

import pickle

import numpy as np
from mcap.reader import make_reader
from mcap.writer import Writer

from robotd.config.loader import parse_config
from robotd.offline.simulate import Simulation
from robotd.persistence.checkpoints import Checkpointer, resume
from robotd.persistence.recording import Recorder
from robotd.persistence.reload import Reload, Running, plan_reload
from robotd.store.checkpoint.writer import CheckpointWriter
from robotd.store.recording.format import Setup, Tick
from robotd.store.recording.reader import RecordingReader
from robotd.store.recording.writer import RecordingWriter
from tests.support.agents import blueprint_of

AGENT = """
signals:
  ir: max(ir_center_left, ir_center_right)
  smooth: average(ir, 0.3)
features:
  - {tiles: {ir: [0, 1500], smooth: [0, 1500]}, tilings: 4, bins: 3}
  - {tiles: {wheel_left: [-200, 200]}, tilings: 2, bins: 4}
"""
DEMONS = """
demons:
  speed: {beta: [0.1, 0.02], z: wheel_left}
  ahead: {pi: forward, beta: 0.05, z: wheel_right}
"""
SMALL = AGENT + DEMONS
# More demons than a recording samples, and a behavior that depends on one of them.
LARGE = f"""{SMALL}
  pool: {{pi: [forward, left], beta: [0.1, 0.03], z: {{random: 40}}}}
  fastest: {{pi: greedy, beta: 0.1, z: wheel_left}}
behavior: {{policy: fastest, explore: 0.5}}
"""


class Run:
    def __init__(self, state_dir, text=SMALL, *, seed=0, lineage="emulator"):
        self.state_dir, self.lineage = state_dir, lineage
        self.reloading = None
        self.simulation = Simulation(blueprint_of(text), seed)
        self.core = self.simulation.core
        config = self.core.blueprint.config.value
        resumed = resume(self.core, state_dir, lineage)
        self.events = list(resumed.events)
        self.stalled = False
        self._unheard = []
        self.traces = RecordingWriter(state_dir, config, lambda: self.simulation.time_ns / 1e9)
        self.checkpoints = CheckpointWriter(state_dir, config)
        self.recorder = Recorder(self.core, lambda piece: self._send(self.traces, piece), resumed)
        self.saver = Checkpointer(self.core, lambda piece: self._send(self.checkpoints, piece), resumed)

    def _send(self, writer, piece):
        if not self.stalled:
            self.events += (events := writer.handle(piece))
            self._unheard += events
        return not self.stalled

    def step(self, controls=(), limit=None):
        sim = self.simulation
        sim.step(controls, limit)
        self.recorder.tick(sim.time_ns, sim.received, sim.controls, sim.sent, sim.limit)
        self.saver.tick(sim.time_ns, deadline_ns=0)
        self.saver.hear(self._unheard)
        self._unheard.clear()
        if self.reloading and self.reloading.advance(deadline_ns=0):
            self.reloading = None
        self.events += self.core.events + self.traces.poll()
        self.core.events.clear()

    def run(self, seconds, limit=None):
        for _ in range(round(seconds * 100)):
            self.step(limit=limit)
        return self

    def begin_reload(self, text):
        """The reload then takes its smallest steps, one after each tick."""
        running = Running.of(self.core, self.state_dir, self.lineage)
        plan = pickle.loads(pickle.dumps(plan_reload(running, parse_config(text, "test.yaml"))))
        self.reloading = Reload(self.core, self.recorder, self.saver, plan)
        return self

    def reload(self, text):
        """Runs on until the reload is over."""
        self.begin_reload(text)
        while self.reloading:
            self.step()
        return self

    def close(self):
        if self.reloading:
            self.reloading.close()
        self.recorder.close()
        self.saver.close()
        self.events += self.traces.close()
        return self

    @property
    def files(self):
        return sorted((self.state_dir / "traces").glob("*.mcap"))

    def logged(self, name):
        return [event.fields for event in self.events if event.name == name]


def weights_by_name(agent):
    blueprint = agent.blueprint
    weights = agent.horde.read_weights(np.arange(blueprint.n_demons))[0]
    return {blueprint.slot_name(slot): weights[slot].tolist() for slot in range(blueprint.n_demons)}


def ticks_in(*paths):
    return [record for path in paths for record in RecordingReader(path) if isinstance(record, Tick)]


def rewrite(path, *, tick=lambda tick: tick, **setup_fields):
    """Edits a recording with the mcap library, which mends the file's own checksums."""
    with path.open("rb") as file:
        messages = list(make_reader(file).iter_messages(log_time_order=False))
    writer, channels = Writer(str(path)), {}
    writer.start()
    for _, channel, message in messages:
        if channel.id not in channels:
            channels[channel.id] = writer.register_channel(channel.topic, channel.message_encoding, 0)
        data = message.data
        if channel.topic == "/robotd/tick":
            data = tick(Tick.decode(message.log_time, data)).encode()
        elif channel.topic == "/robotd/setup":
            data = Setup.model_validate_json(data).model_copy(update=setup_fields).model_dump_json().encode()
        writer.add_message(channels[channel.id], message.log_time, data, message.log_time)
    writer.finish()
