"""The wheel must carry the files that the package reaches through links."""

import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.conftest import ROOT


def test_the_wheel_holds_every_file_of_the_package_its_configs_and_its_tables(tmp_path):
    (path,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    places = {
        "robotd": "robotd",
        "config": "robotd/packaged",
        "firmware-protocol/tables": "robotd/protocol/tables",
    }
    with zipfile.ZipFile(path) as wheel:
        for folder, place in places.items():
            files = [file for file in (ROOT / folder).rglob("*") if file.is_file()]
            assert files
            for file in files:
                if "__pycache__" not in file.parts:
                    assert wheel.read(f"{place}/{file.relative_to(ROOT / folder)}") == file.read_bytes()
        assert not any("__pycache__" in name for name in wheel.namelist())
