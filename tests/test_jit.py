import os
import shutil
import subprocess
import sys

import robotd.jit

SOURCES = {
    "__init__": "",
    "outer": "from robotd.inner import (\n    scaled,\n)\nfrom robotd.jit import njit\n"
    "@njit(cache=True)\ndef answer():\n    return scaled(2)\n",
    "inner": "from robotd.jit import njit\nfrom robotd.sizes import SIZE\n"
    "@njit\ndef scaled(x):\n    return SIZE * x\n",
    "sizes": "SIZE = 3\n",
}
ASK = "from robotd.outer import answer; print(answer(), sum(answer.stats.cache_hits.values()))"


def test_a_cached_kernel_is_used_until_something_changes_in_another_file(tmp_path):
    package = tmp_path / "robotd"
    package.mkdir()
    shutil.copy(robotd.jit.__file__, package)
    for name, text in SOURCES.items():
        (package / f"{name}.py").write_text(text)
    cache = tmp_path / "cache"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(cache)}

    def answer_and_cache_hits():
        command = [sys.executable, "-B", "-c", ASK]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).strip()

    assert answer_and_cache_hits() == "6 0"
    (package / "sizes.py").write_text("SIZE = 3\nUNUSED = 1\n")
    assert answer_and_cache_hits() == "6 1"
    (package / "sizes.py").write_text("SIZE = 4\n")
    assert answer_and_cache_hits() == "8 0"
    (package / "inner.py").write_text(SOURCES["inner"].replace("*", "+"))
    assert answer_and_cache_hits() == "6 0"
    assert len(list(cache.rglob("*.nbi"))) == 1
