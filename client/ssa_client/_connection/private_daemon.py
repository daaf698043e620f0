"""The per-user daemon that stands in where none is installed."""

import hashlib
import logging
import os
import socket
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path

import platformdirs

from ssa_client._connection.address import MAX_SOCKET_PATH_BYTES
from ssa_client._errors import UnavailableError

_IDLE_SECONDS = 60
_START_SECONDS = 60
_STATE_DIRECTORY_HELD = 75  # the daemon's exit status
_LOG_TAIL_LINES = 10


class PrivateDaemon:
    def __init__(self) -> None:
        self._state = platformdirs.user_state_path("ssa").absolute()
        self._log = self._state / "daemon.log"
        # The socket follows from the state directory alone, so that a login shell and a cron job,
        # whose runtime and temporary directories differ, find the same daemon.
        self._socket = self._state / "ssa.sock"
        if len(bytes(self._socket)) > MAX_SOCKET_PATH_BYTES:
            digest = hashlib.sha256(bytes(self._state)).hexdigest()[:16]
            self._socket = Path(f"/tmp/ssa-{digest}/ssa.sock")
        self.address = f"unix:{self._socket}"

    def ensure_running(self) -> None:
        try:
            for directory in {self._state, self._socket.parent}:
                _make_private(directory)
            if not self._is_listening():
                self._start()
        except OSError as error:
            raise UnavailableError(f"cannot start a private daemon: {error}") from None

    def _is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self._socket)) == 0

    def _start(self) -> None:
        process = self._spawn()
        deadline = time.monotonic() + _START_SECONDS
        while not self._is_listening():
            if time.monotonic() > deadline:
                process.terminate()
                raise self._failure(f"did not listen within {_START_SECONDS} s")
            if process.returncode == _STATE_DIRECTORY_HELD:
                # The holder is either another client's daemon starting, or an idle one leaving.
                time.sleep(0.5)
                if not self._is_listening():
                    process = self._spawn()
            elif process.returncode is not None:
                raise self._failure(f"exited with status {process.returncode}")
            time.sleep(0.01)
        if process.returncode is None:
            logging.getLogger("ssa_client").warning(
                "No ssa-daemon is installed, so a private one was started (process %d). "
                "It exits after a minute without clients.",
                process.pid,
            )

    def _spawn(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-m", "ssa_daemon", "--listen", self.address]
        command += ["--state-dir", str(self._state), "--metrics", "off"]
        command += ["--idle-exit", str(_IDLE_SECONDS)]
        with self._log.open("ab") as log:
            log.truncate(0)
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._state,  # `-m` imports from the working directory first
                start_new_session=True,  # out of reach of this terminal's Ctrl-C
            )
        # Sets returncode, and leaves no zombie under a long-lived client.
        threading.Thread(target=process.wait, daemon=True).start()
        return process

    def _failure(self, what: str) -> UnavailableError:
        tail = self._log.read_text("utf-8", errors="replace").splitlines()[-_LOG_TAIL_LINES:]
        return UnavailableError(
            "\n  ".join([f"the private daemon {what}. The end of {self._log}:", *tail])
        )


def _make_private(directory: Path) -> None:
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    found = directory.lstat()
    if found.st_uid != os.getuid():
        raise PermissionError(f"{directory} belongs to another user")
    if stat.S_IMODE(found.st_mode) != 0o700:
        directory.chmod(0o700)
