"""Prometheus metrics. Every label takes its values from a short fixed list, never from a user."""

from __future__ import annotations

import prometheus_client
from prometheus_client import Counter, Gauge, Histogram, Info

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (
    *(1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05),
    *(0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120, 600),
)

BUILD = Info("ssa_build", "The software's version and its numerics version.")
BACKEND = Info("ssa_backend", "The backends in use.", ["backend"])
BACKEND_UP = Gauge("ssa_backend_up", "0 if it should work here, but did not start.", ["backend"])

REQUESTS = Counter("ssa_requests_total", "Calls that ended, by status code.", ["method", "code"])
FAILURES = Counter("ssa_request_failures_total", "Calls that failed, by cause.", ["reason"])
REQUEST_SECONDS = Histogram(
    "ssa_request_duration_seconds", "Time spent answering a call.", ["method"], buckets=_SECONDS
)

JOBS = Gauge("ssa_jobs", "Jobs that are waiting or running.", ["priority"])
QUEUE_SECONDS = Histogram(
    "ssa_queue_duration_seconds",
    "Time from a job's arrival to its first slice.",
    ["priority"],
    buckets=_SECONDS,
)
COMPUTE_SECONDS = Histogram(
    "ssa_compute_duration_seconds",
    "Time from a job's first slice to its end.",
    ["priority"],
    buckets=_SECONDS,
)
WORKERS = Gauge("ssa_workers", "Slices that a backend can run at once.", ["backend"])
BUSY_SECONDS = Counter("ssa_busy_seconds_total", "Time in slices, over all workers.", ["backend"])
THROTTLED_SECONDS = Counter(
    "ssa_throttled_seconds_total", "Time that pacing kept work waiting.", ["backend", "reason"]
)
THROTTLE_REASONS = ("budget", "heat", "no_sensor")
EVENTS = Counter("ssa_events_total", "Reaction events simulated.", ["backend"])
TRAJECTORIES = Counter("ssa_trajectories_total", "Trajectories completed.", ["backend"])

STORED_MODELS = Gauge("ssa_stored_models", "Models in the store.")
RESIDENT_MODELS = Gauge("ssa_resident_models", "Models whose kernels are in memory.")
LOAD_SECONDS = Histogram(
    "ssa_model_load_duration_seconds",
    "Time to make a model resident, from the disk cache or from the compiler.",
    ["source"],
    buckets=_SECONDS,
)


def serve_metrics(address: str) -> str:
    """Serves /metrics at HOST:PORT until the process ends, and returns its URL."""
    host, _, port = address.rpartition(":")
    server, _ = prometheus_client.start_http_server(int(port), host.strip("[]"))
    return f"http://{host}:{server.server_port}/metrics"
