"""A cable between a client and a daemon on loopback, which can go silent as a dead board's does."""

import socket
import threading
from contextlib import suppress


class Relay:
    """A connection that meets a silence stays open, and never carries another byte."""

    def __init__(self, address):
        host, _, port = address.rpartition(":")
        self._target = (host, int(port))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.connections = 0
        self._sockets = [self._listener]
        self._silence = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def go_silent(self):
        self._silence.set()

    def come_back(self):
        self._silence = threading.Event()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(self._target)
                self._sockets += [near, far]
                self.connections += 1
                for ends in ((near, far), (far, near)):
                    threading.Thread(
                        target=_carry, args=(*ends, self._silence), daemon=True
                    ).start()


def _carry(source, sink, silence):
    with suppress(OSError):
        while (data := source.recv(1 << 16)) and not silence.is_set():
            sink.sendall(data)
        if not silence.is_set():
            sink.shutdown(socket.SHUT_WR)
