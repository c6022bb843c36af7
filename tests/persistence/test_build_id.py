import runpy
import shutil

import pytest

from robotd.persistence import build_id as recording_build
from tests.conftest import ROOT


@pytest.mark.parametrize(
    ("file", "is_code"),
    [
        ("offline/sweep/job.py", True),
        ("jit.py", True),
        ("protocol/tables/create2.yaml", True),
        ("packaged/default.yaml", False),
        ("packaged/worlds/pen.yaml", False),
    ],
)
def test_every_file_that_decides_a_result_changes_the_build(tmp_path, file, is_code):
    package = shutil.copytree(
        ROOT / "robotd", tmp_path / "robotd", ignore=shutil.ignore_patterns("__pycache__")
    )

    def loaded():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("robotd.__file__", str(package / "__init__.py"))
            return runpy.run_path(recording_build.__file__)

    before = loaded()
    build = before["build_id"]()
    with (package / file).open("a") as edited:
        edited.write("# edited\n")
    after = loaded()
    assert after["build_id"]() != build
    assert (after["code_id"]() != before["code_id"]()) == is_code
