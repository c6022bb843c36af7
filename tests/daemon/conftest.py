import pytest

from tests.support.live import EmulatedBase


@pytest.fixture(scope="package")
def emulator(tmp_path_factory):
    base = EmulatedBase(tmp_path_factory.mktemp("sim"))
    yield base
    base.close()


@pytest.fixture
def base(emulator):
    """An emulated Create 2 in real time. Each test finds it as the last one left it, but free of faults."""
    yield emulator
    for fault in emulator.remote.truth()["faults"]:
        emulator.remote.clear(fault)
