"""A real daemon process, and short ways to call it through the generated stubs."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

import grpc
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from ssa_proto import MAX_MESSAGE_BYTES, REASON_KEY
from ssa_proto import simulation_pb2 as pb
from ssa_proto.simulation_pb2_grpc import SimulationServiceStub

COMMAND = (sys.executable, "-m", "ssa_daemon")
BACKENDS = {"cpu": pb.BACKEND_CPU, "cuda": pb.BACKEND_CUDA}
_PATIENCE_SECONDS = 120


def example(name):
    return (files("ssa_client") / "examples" / f"{name}.ant").read_text("utf-8")


def clean_environment(**extra):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("SSA_DAEMON_")}
    return inherited | {name: str(value) for name, value in extra.items()}


def wait_until(condition, what):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting until {what}"
        time.sleep(0.01)
    return value


@contextmanager
def refused(code, reason, match=""):
    """Expects a call to fail with that status, that reason, and `match` in its message."""
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    error = caught.value
    found = dict(error.trailing_metadata() or ()).get(REASON_KEY)
    assert (error.code().name, found) == (code, reason), error.details()
    assert match in error.details()


class Daemon:
    """Keyword arguments are settings, such as cpu_threads=1. One set to None keeps its default."""

    def __init__(self, *flags, environment=None, command=COMMAND, **settings):
        # Not under pytest's folders, whose paths can be too long for a socket.
        self.directory = Path(tempfile.mkdtemp(prefix="ssa-test-"))
        settings = {
            "listen": f"unix:{self.directory}/ssa.sock",
            "metrics": "127.0.0.1:0",
            "state_dir": self.directory / "state",
        } | settings
        variables = {f"SSA_DAEMON_{k.upper()}": v for k, v in settings.items() if v is not None}
        self._command = [*command, *map(str, flags)]
        self._environment = clean_environment(**variables, **(environment or {}))
        self.log_path = self.directory / "daemon.log"
        self.process = self.channel = None

    def start(self, wait=True):
        """Also restarts it, with the same settings, after `stop` or `kill`."""
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(self._command, env=self._environment, stderr=log)
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, self.log_path.read_text()
            return self.log("ready")

        (self.ready,) = wait_until(ready, "the daemon is ready")
        self.address = self.ready["listen"][0]
        self.metrics_url = self.ready["metrics"]
        self.state_dir = Path(self.ready["state_dir"])
        self.cache_dir = Path(self.ready["cache_dir"])
        options = {
            "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
            "grpc.use_local_subchannel_pool": 1,  # no back-off inherited from before a restart
        }
        self.channel = grpc.insecure_channel(self.address, list(options.items()))
        self.stub = SimulationServiceStub(self.channel)
        return self

    def stop(self, with_signal=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(with_signal)
        try:
            return self.process.wait(_PATIENCE_SECONDS)
        finally:
            self.process.kill()
            if self.channel is not None:
                self.channel.close()

    def kill(self):
        self.stop(signal.SIGKILL)

    def remove(self):
        if self.process is not None and self.stop():
            print(self.last_words())  # pytest shows it if the test has failed
        shutil.rmtree(self.directory)

    def last_words(self):
        paths = [self.log_path, *self.directory.glob("state/crashes/trace.txt")]
        ends = [path.read_text(errors="replace")[-8000:] for path in paths]
        return "\n".join([f"A daemon ended with status {self.process.returncode}:", *ends])

    def log(self, event=None):
        lines = self.log_path.read_text().split("\n")[:-1]
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [record for record in records if event in (None, record["event"])]

    def metrics_text(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.metrics_url) as response:
            return response.read().decode()

    def metric(self, name, **labels):
        """The sum of the samples that have those labels."""
        families = text_string_to_metric_families(self.metrics_text())
        samples = [each for family in families for each in family.samples if each.name == name]
        return sum(each.value for each in samples if labels.items() <= each.labels.items())

    def info(self):
        return self.stub.GetInfo(pb.GetInfoRequest())

    def wait_for_jobs(self, count):
        wait_until(lambda: sum(q.jobs for q in self.info().queues) == count, f"{count} jobs run")

    def children(self):
        return psutil.Process(self.process.pid).children()

    def suspend_reader(self):
        """Stops the process that is reading a model, and returns it."""
        (reader,) = wait_until(self.children, "the reader starts")
        # Stopped between its fork and its exec, it would stop the thread that starts it, too.
        wait_until(lambda: os.getpgid(reader.pid) == reader.pid, "the reader has its own group")
        reader.suspend()
        return reader

    def load_reply(self, text, **fields):
        return self.stub.LoadModel(pb.LoadModelRequest(content=text.encode(), **fields))

    def load(self, text, **fields):
        """Returns the model's id."""
        return self.load_reply(text, **fields).model.id

    def models(self):
        return list(self.stub.ListModels(pb.ListModelsRequest()).models)

    def begin(self, model_id, *, timeout=None, **spec):
        """Starts RunEnsemble, and returns its future."""
        request = pb.RunEnsembleRequest(spec=_spec(model_id, spec))
        return self.stub.RunEnsemble.future(request, timeout=timeout)

    def run(self, model_id, **spec):
        return self.begin(model_id, **spec).result().result

    def stream(self, model_id, **spec):
        return self.stub.StreamEnsemble(pb.StreamEnsembleRequest(spec=_spec(model_id, spec)))


def _spec(model_id, fields):
    if isinstance(fields.get("backend"), str):
        fields["backend"] = BACKENDS[fields["backend"]]
    return pb.EnsembleSpec(model_id=model_id, **{"times": [0, 1], "trajectories": 8} | fields)
