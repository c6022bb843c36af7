"""Imported by the process that test daemons are forked from, to load their code once."""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"


def _load():
    import robotd.cli.live
    import robotd.cli.main
    import robotd.daemon.live  # noqa: F401
    from robotd.compiler.build import build_for_robot
    from robotd.config.loader import parse_config
    from robotd.core.core import Core
    from tests.support.live import SPINNING

    Core(build_for_robot(parse_config(SPINNING, "preload.yaml")), seed=0, started=False).warm_up()


_load()
