"""Processes forked from one that has loaded robotd's code, which saves seconds at each start."""

import contextlib
import multiprocessing
import multiprocessing.forkserver

from tests.conftest import ROOT


def fork(function, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.support.preload"])
    with contextlib.chdir(ROOT):
        multiprocessing.forkserver.ensure_running()
    process = context.Process(target=function, args=arguments)
    process.start()
    return process
