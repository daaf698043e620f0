"""A daemon that starts as a fork of a process that has imported it, and has done nothing else.

Importing is most of what a restart costs, and no part of what a kill tests.
"""

import multiprocessing
import os
import sys

from tests.support.daemon import Daemon

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "ssa_daemon.cli", "ssa_daemon.daemon"])


def _serve(environment, log_path):
    from ssa_daemon.cli import main

    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(log_path, os.O_WRONLY), sys.stderr.fileno())
    sys.argv = ["ssa-daemon"]
    main()


class _Process(_CONTEXT.Process):
    """With what `Daemon` uses of a `Popen`."""

    def poll(self):
        return self.exitcode

    def send_signal(self, number):
        if self.is_alive():
            os.kill(self.pid, number)

    def wait(self, seconds):
        self.join(seconds)
        return self.exitcode


class ForkedDaemon(Daemon):
    def start(self):
        self.log_path.write_bytes(b"")
        self.process = _Process(target=_serve, args=(self._environment, self.log_path))
        self.process.start()
        return self.wait_until_ready()
