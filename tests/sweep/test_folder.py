import pytest

from robotd.errors import InputError
from robotd.offline.sweep.results import SweepFolder


@pytest.mark.parametrize("name", ["results.csv", "plot.svg", "best.yaml", "best-2.yaml"])
def test_a_folder_with_jobs_in_it_may_still_be_the_users(tmp_path, name):
    (tmp_path / "jobs").mkdir()
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"would replace {name}"):
        SweepFolder(tmp_path, tmp_path / "a.yaml")
