import os
import shutil
import subprocess
import sys

import pytest

import robotd.jit
import robotd.linking

SOURCES = {
    "__init__": "",
    "outer": "from robotd.inner import (\n    scaled,\n)\nfrom robotd.jit import njit\n"
    "@njit(cache=True)\ndef answer():\n    return scaled(2)\n",
    "inner": "from robotd.jit import njit\nfrom robotd.sizes import SIZE\n"
    "@njit\ndef scaled(x):\n    return SIZE * x\n",
    "sizes": "SIZE = 3\n",
}
ASK = "from robotd.outer import answer; print(answer(), sum(answer.stats.cache_hits.values()))"
# Unlike permissions, these stop root too.
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
READ_ONLY_PACKAGE = """
import os, sys
def refuse(event, arguments):
    if event == "open" and "__pycache__" in str(arguments[0]) and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        raise PermissionError
sys.addaudithook(refuse)
"""


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "robotd"
    package.mkdir()
    shutil.copy(robotd.jit.__file__, package)
    shutil.copy(robotd.linking.__file__, package)
    for name, text in SOURCES.items():
        (package / f"{name}.py").write_text(text)
    return package


def answer_and_cache_hits(package, first="", **variables):
    root = package.parent
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"PYTHONPATH": str(root), "XDG_CACHE_HOME": str(root / "home"), **variables}
    command = [sys.executable, "-B", "-c", first + ASK]
    return subprocess.check_output(command, cwd=root, env=environment, text=True).strip()


def test_a_cached_kernel_is_used_until_something_changes_in_another_file(package):
    cache = package.parent / "cache"

    def ask():
        return answer_and_cache_hits(package, NUMBA_CACHE_DIR=str(cache))

    assert ask() == "6 0"
    (package / "sizes.py").write_text("SIZE = 3\nUNUSED = 1\n")
    assert ask() == "6 1"
    (package / "sizes.py").write_text("SIZE = 4\n")
    assert ask() == "8 0"
    (package / "inner.py").write_text(SOURCES["inner"].replace("*", "+"))
    assert ask() == "6 0"
    assert len(list(cache.rglob("*.nbc"))) == 1


def test_a_kernel_passes_to_a_process_that_has_no_cache(package):
    imports = "import pickle, robotd.jit, robotd.outer\n"
    give = "robotd.outer.answer(); open('code', 'wb').write(pickle.dumps(robotd.jit.machine_code()))\n"
    take = "(code,) = pickle.load(open('code', 'rb')); assert code.load() and not code.load()\n"
    answer_and_cache_hits(package, imports + give)
    assert answer_and_cache_hits(package, imports + take, NUMBA_CACHE_DIR=str(package / "empty")) == "6 1"


def test_a_damaged_entry_is_a_miss_and_is_mended(package):
    answer_and_cache_hits(package)
    for damage in (lambda _: b"", lambda data: data[:-9], lambda data: data[:900] + bytes(512) + data[1412:]):
        for path in package.glob("__pycache__/*"):
            path.write_bytes(damage(path.read_bytes()))
        assert answer_and_cache_hits(package) == "6 0"
    assert answer_and_cache_hits(package) == "6 1"


def test_a_full_disk_or_no_folder_to_write_in_stops_nothing(package):
    assert answer_and_cache_hits(package, FULL_DISK) == "6 0"
    shutil.rmtree(package / "__pycache__")
    for folder in (package / "__pycache__", package.parent / "home"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.touch()
    assert answer_and_cache_hits(package) == "6 0"


def test_a_user_reads_the_kernels_of_an_install_and_keeps_others_at_home(package):
    answer_and_cache_hits(package)
    assert answer_and_cache_hits(package, READ_ONLY_PACKAGE) == "6 1"
    (package / "sizes.py").write_text("SIZE = 4\n")
    assert [answer_and_cache_hits(package, READ_ONLY_PACKAGE) for _ in range(2)] == ["8 0", "8 1"]
