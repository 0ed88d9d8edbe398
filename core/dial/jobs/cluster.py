"""A scheduler on each worker of a Ray cluster. Ray does the scheduling and the retries."""

import itertools
import logging
import os
import secrets
import site
import socket
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dial.engine.engine import Engine
from dial.engine.loading import LoadOptions
from dial.engine.run import Failure, Run, Step
from dial.engine.runner import feed
from dial.errors import DialError, InputError
from dial.models import adapter, names
from dial.version import __version__

_PROMPTS_PER_TASK = 16
_RUNS_PER_TASK = 128
_RETRIES = 5
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class _ModelSpec:
    """How a worker gets the same model."""

    loading: LoadOptions
    fingerprint: str
    version: str


@cache
def _load(spec: _ModelSpec) -> Engine:
    """Load the model on a worker, once, and check that it is the same model and the same dial."""
    if spec.version != __version__:
        raise DialError(f"a worker has dial {__version__}, and this is {spec.version}.")
    name, path = spec.loading.name, spec.loading.path
    path = path if path.is_file() else names.resolve(name)
    if spec.loading.adapter:
        _check_adapter(spec.loading.adapter)
    engine = Engine(replace(spec.loading, path=path))
    if engine.fingerprint != spec.fingerprint:
        raise DialError(f"a worker's {path} is not the same model as {name} here.")
    return engine


def _check_adapter(wanted: adapter.Adapter) -> None:
    """Check that a worker has the same adapter, at the same path."""
    if not wanted.path.is_file():
        raise DialError(f"a worker has no {wanted.path}; `lora` must be at that path on each node.")
    if adapter.fingerprint(wanted.path) != wanted.fingerprint:
        raise DialError(f"a worker's {wanted.path} is not the same adapter as the one here.")


def _work(spec: _ModelSpec, runs: Mapping[int, Run]) -> Iterator[list[Step | Failure] | DialError]:
    """Write some runs on a worker, and send each one's last step back soon after it is written."""
    try:
        outcomes: list[Step | Failure] = []
        due = 0.0
        for number, step in feed(_load(spec).scheduler(), runs.items()):
            if isinstance(step, DialError):
                outcomes.append(Failure(number, step))
            elif step.result:
                outcomes.append(replace(step, run=number))
            if outcomes and time.monotonic() >= due:
                yield outcomes
                outcomes = []
                due = time.monotonic() + _POLL_SECONDS
        yield outcomes
    except DialError as error:
        yield error  # raised, it would come back wrapped in a traceback


class Cluster:
    """Stands in for a `Scheduler`, and gives only the last step of each run.

    Neighbouring runs travel together, so they still share prefixes.
    """

    def __init__(self, ray: Any, engine: Engine) -> None:
        loading = engine.loading
        cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        threads = loading.threads or min(filter(None, cores), default=engine.threads)
        if any(cores) and threads > max(cores):
            raise InputError(f"`threads` {threads} is more than any node has ({max(cores)}).")
        gpus = 1 if loading.gpu_layers != 0 and ray.cluster_resources().get("GPU") else 0
        options = {"num_cpus": threads, "num_gpus": gpus, "max_retries": _RETRIES, "max_calls": 0}
        loading = replace(loading, path=loading.path.absolute(), threads=threads)
        self._ray = ray
        self._work = ray.remote(**options)(_work)
        self._spec = _ModelSpec(loading, engine.fingerprint, __version__)
        self._max_tasks = 2 * max(1, sum(count // threads for count in cores))
        self._numbers = itertools.count()
        self._waiting: dict[int, Run] = {}
        """The runs that will make up the next task."""
        self._tasks: dict[Any, dict[int, Run]] = {}
        """Each running task's stream of results, and its unfinished runs."""

    @property
    def has_room(self) -> bool:
        return len(self._tasks) < self._max_tasks

    def add(self, run: Run) -> int:
        prompts = {id(each.prompt) for each in (*self._waiting.values(), run)}
        if len(prompts) > _PROMPTS_PER_TASK or len(self._waiting) >= _RUNS_PER_TASK:
            self._send_waiting()
        number = next(self._numbers)
        self._waiting[number] = run
        return number

    def cancel(self, number: int) -> None:
        """Drop a run. Its task is stopped once none of that task's runs is wanted."""
        self._waiting.pop(number, None)
        for task, unfinished in list(self._tasks.items()):
            if unfinished.pop(number, None) and not unfinished:
                del self._tasks[task]
                if self._ray.is_initialized():
                    self._ray.cancel(task)

    def step(self) -> list[Step | Failure]:
        if self._waiting and self.has_room:
            self._send_waiting()
        ready, _ = self._ray.wait(list(self._tasks), timeout=_POLL_SECONDS)
        return self._receive(ready[0]) if ready else []

    def _send_waiting(self) -> None:
        self._send(self._waiting)
        self._waiting = {}

    def _send(self, runs: dict[int, Run]) -> None:
        self._tasks[self._work.remote(self._spec, runs)] = runs

    def _receive(self, task: Any) -> list[Step | Failure]:
        """Take a task's next message, and return the outcomes in it that are still wanted."""
        try:
            outcomes = self._ray.get(next(task))
        except StopIteration:  # Ray skips as many messages of a retry as the dead worker had sent
            self._send(self._tasks.pop(task))
            return []
        except self._ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise DialError(f"the Ray cluster failed: {cause}") from error
        if isinstance(outcomes, DialError):
            raise DialError(f"on a worker: {outcomes}")
        unfinished = self._tasks[task]
        fresh = [outcome for outcome in outcomes if unfinished.pop(outcome.run, None)]
        if not unfinished:
            del self._tasks[task]
        return fresh


@contextmanager
def connect(address: str, engine: Engine) -> Iterator[Cluster]:
    """Join the cluster at `address`, or start a private one if that is "local"."""
    with ExitStack() as stack, ExitStack() as starting:
        options: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
        if address == "local":
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="dial-ray-"))
            variables = loopback_environment(Path(home))
            # Only Ray's own processes need the other home. A judge must find the user's.
            homes = {name: variables.pop(name) for name in ("HOME", "USERPROFILE")}
            stack.enter_context(_environment(variables))
            starting.enter_context(_environment(homes))
            options |= {"include_dashboard": False, "num_cpus": engine.threads}
        elif address != "auto":
            _check_reachable(address)
        import ray

        stack.callback(ray.shutdown)
        try:
            ray.init(address, **options)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            cause = str(error).partition("\n")[0]
            raise DialError(f"cannot use the Ray cluster at {address}: {cause}") from error
        starting.close()
        yield Cluster(ray, engine)


def _check_reachable(address: str) -> None:
    """Refuse an address at which nothing listens. Ray itself would keep trying for many minutes."""
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        if not place.hostname or not place.port:
            raise ValueError
        socket.create_connection((place.hostname, place.port), timeout=10).close()
    except ValueError as error:
        raise InputError(f"`ray` takes HOST:PORT, auto or local, not {address!r}.") from error
    except OSError as error:
        raise DialError(
            f"no Ray cluster answers at {address}: {error.strerror or error}."
        ) from error


def loopback_environment(home: Path) -> dict[str, str]:
    """The variables under which a Ray node listens on loopback and contacts no other address.

    Even with usage reporting off, Ray's head asks cloud metadata addresses where it is running,
    unless it finds a cluster description in its home folder. So it gets a home with an empty one.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray's switch for loopback, on Linux too
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # else a head reports that reporting is off
    }


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    """Set these environment variables for the length of a block."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
