"""A model on a fleet: gives each node parts of the size that suits it, until all are done."""

import math
from dataclasses import dataclass
from functools import partial

from ssa_client._ensembles.run import OnProgress, Outcome, Progress
from ssa_client._errors import DaemonError, RequestError
from ssa_client._fleet.assembly import Assembly, Merge
from ssa_client._fleet.cluster import Cluster, Tasks
from ssa_client._fleet.parts import Part, Parts
from ssa_client._fleet.worker import Answer, pack_model, run_part
from ssa_client._models.hosts import DaemonHost
from ssa_proto import simulation_pb2 as wire

_LONGEST_PART_SECONDS = 4.0
_SHORTEST_PART_SECONDS = 0.3
"""Beside a part this long, what Dask and the calls cost is small."""
_MAX_GROWTH = 32
_MAX_RAW_BYTES = 32 << 20
_PROGRESS_SECONDS = 0.2


class FleetHost:
    def __init__(self, cluster: Cluster, source: wire.LoadModelRequest) -> None:
        self._tasks = partial(Tasks, cluster, pack_model(source))

    def load(self) -> wire.LoadModelResponse:
        with self._tasks() as tasks:
            return tasks.call(DaemonHost.load)

    def describe(self, request: wire.DescribeModelRequest) -> wire.DescribeModelResponse:
        with self._tasks() as tasks:
            return tasks.call(partial(DaemonHost.describe, request=request))

    def run(
        self, spec: wire.EnsembleSpec, progress: OnProgress | None, timeout: float | None
    ) -> Outcome:
        if spec.HasField("budget_seconds"):
            raise RequestError("a budget cannot be spread over a fleet: use timeout, or one daemon")
        if spec.priority == wire.PRIORITY_CONTROL:
            raise RequestError("a fleet runs at batch priority: for control, call one daemon")
        with self._tasks(timeout) as tasks:
            if spec.reaction_log:  # its few trajectories, and its limits, are one node's
                return tasks.call(partial(run_part, spec, None))
            outline = tasks.call(partial(DaemonHost.prepare, spec=spec)).result
            return _Run(tasks, spec, outline).finish(progress or (lambda _: None))


@dataclass
class _Node:
    address: str
    tasks: int = 0
    width: int = 0
    """The trajectories that it runs at once. It is 0 until the node has loaded the model."""
    rate: float = 0.0
    """Trajectories a second in one of its parts, going by the last."""
    largest_done: int = 0


class _Run:
    def __init__(self, tasks: Tasks, spec: wire.EnsembleSpec, outline: wire.EnsembleResult) -> None:
        self._tasks = tasks
        self._trajectories = range(spec.trajectories)
        self._has_scenarios = outline.scenarios > 1
        self._numerics_version = outline.numerics_version
        self._parts = Parts(spec, outline)
        self._assembly = Assembly(spec, outline)
        self._nodes: dict[str, _Node] = {}

    def finish(self, progress: OnProgress) -> Outcome:
        tasks, assembly = self._tasks, self._assembly
        queue_seconds = reported_at = tasks.elapsed_seconds
        while not assembly.is_complete:
            self._fill_threads()
            tasks.collect()
            if (now := tasks.elapsed_seconds) - reported_at >= _PROGRESS_SECONDS:
                reported_at = now
                progress(Progress(assembly.simulated / self._parts.total, assembly.events, now))
        result, raw = assembly.outcome()
        now = tasks.elapsed_seconds
        result.queue_seconds, result.compute_seconds = queue_seconds, now - queue_seconds
        progress(Progress(1.0, result.events, now))
        return result, raw

    def _fill_threads(self) -> None:
        """No task waits behind another, so a node gets work as fast as it finishes it."""
        for address, threads in self._tasks.workers.items():
            node = self._nodes.setdefault(address, _Node(address))
            if not node.width and not node.tasks:
                self._greet(node)
            while node.width and node.tasks < threads:
                if merge := self._assembly.take_merge():
                    self._merge(node, merge)
                elif self._parts.remaining:
                    self._simulate(node, self._parts.take(self._size_for(node)))
                else:
                    break

    def _size_for(self, node: _Node) -> int:
        """Small at first, to learn its speed, and again at the end, so that all finish together."""
        workers, parts = self._tasks.workers, self._parts
        size = min(node.width, math.ceil(parts.total / sum(workers.values())))
        if node.rate:
            rate = sum(workers.get(each.address, 0) * each.rate for each in self._nodes.values())
            seconds = parts.remaining / rate / 2
            seconds = min(max(seconds, _SHORTEST_PART_SECONDS), _LONGEST_PART_SECONDS)
            wanted = min(int(node.rate * seconds), node.largest_done * _MAX_GROWTH)
            size = max(size, wanted - wanted % node.width)
        if raw_bytes := self._assembly.raw_bytes:
            size = min(size, max(1, _MAX_RAW_BYTES * parts.total // raw_bytes))
        return size

    def _greet(self, node: _Node) -> None:
        def greeted(answer: Answer[wire.PrepareEnsembleResponse]) -> None:
            self._accept(node, answer.worker, answer.value.result)
            if answer.worker == node.address:
                node.width = answer.value.concurrent_trajectories

        node.tasks += 1
        spec = self._parts.spec(Part(range(1), range(1)))
        self._tasks.submit(partial(DaemonHost.prepare, spec=spec), greeted, node.address)

    def _simulate(self, node: _Node, part: Part) -> None:
        def simulated(answer: Answer[Outcome]) -> None:
            reply, raw = answer.value
            self._accept(node, answer.worker, reply)
            self._assembly.add_part(part, reply, raw)
            # The remainder of a scenario may be too small to tell the node's speed.
            if answer.worker == node.address and part.size * _MAX_GROWTH >= node.largest_done:
                node.rate = part.size / max(reply.queue_seconds + reply.compute_seconds, 1e-6)
                node.largest_done = max(node.largest_done, part.size)

        node.tasks += 1
        place = part.scenarios.start if self._has_scenarios else None
        self._tasks.submit(
            partial(run_part, self._parts.spec(part), place), simulated, node.address
        )

    def _merge(self, node: _Node, merge: Merge) -> None:
        scenario = merge.scenario

        def merged(answer: Answer[wire.EnsembleResult]) -> None:
            self._accept(node, answer.worker, answer.value)
            self._assembly.add_summary(scenario, answer.value)

        whole = Part(range(scenario, scenario + 1), self._trajectories)
        spec = self._parts.spec(whole, per_trajectory=False)
        spec.partial = not merge.is_final
        request = wire.MergeSummariesRequest(spec=spec, partial_summaries=merge.summaries)
        node.tasks += 1
        self._tasks.submit(partial(DaemonHost.merge, request=request), merged, node.address)

    def _accept(self, asked: _Node, worker: str, reply: wire.EnsembleResult) -> None:
        asked.tasks -= 1
        if reply.numerics_version != self._numerics_version:
            raise DaemonError(
                f"the daemon of {worker} has numerics version {reply.numerics_version}, but "
                f"another has {self._numerics_version}: install one release on every node"
            )
