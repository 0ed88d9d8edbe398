"""The decode loop on each worker of a Ray cluster. Ray does the scheduling and the retries."""

from __future__ import annotations

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dial import __version__
from dial.engine.loop import Loop
from dial.engine.model import Model
from dial.engine.run import Result, Run
from dial.errors import DialError, InputError

_PROMPTS_PER_TASK = 16
_RUNS_PER_TASK = 128
_RETRIES = 5


@dataclass(frozen=True)
class _Order:
    """How a worker gets the same model."""

    name: str
    path: Path
    fingerprint: str
    version: str
    context: int
    threads: int
    gpu_layers: int | None


@cache
def _load(order: _Order) -> Model:
    if order.version != __version__:
        raise DialError(f"a worker has dial {__version__}, and this is {order.version}.")
    model = Model.load(
        order.path if order.path.is_file() else order.name,
        ctx=order.context,
        threads=order.threads,
        gpu_layers=order.gpu_layers,
    )
    if model.fingerprint != order.fingerprint:
        raise DialError(f"a worker's {model.path} is not the same model as {order.name} here.")
    model.name = order.name
    return model


def _work(order: _Order, runs: dict[int, Run]) -> list[tuple[int, Result | DialError]] | DialError:
    try:
        loop, ends = Loop(_load(order)), []
        numbers = {loop.add(run): number for number, run in runs.items()}
        while loop.live:
            ends += [(numbers[index], end) for index, end in loop.results()]
        return ends
    except DialError as error:
        return error  # raised, it would come back wrapped in a traceback


class Cluster:
    """Stands in for a `Loop`. Neighbouring runs travel together, so they still share prefixes."""

    def __init__(self, ray: Any, model: Model, threads: int | None, gpu_layers: int | None) -> None:
        cores = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
        threads = threads or min(filter(None, cores), default=model.threads)
        if any(cores) and threads > max(cores):
            raise InputError(f"--threads {threads} is more than any node has ({max(cores)}).")
        gpus = 1 if gpu_layers != 0 and ray.cluster_resources().get("GPU") else 0
        options = {"num_cpus": threads, "num_gpus": gpus, "max_retries": _RETRIES, "max_calls": 0}
        self._ray = ray
        self._task = ray.remote(**options)(_work)
        self._order = _Order(
            model.name,
            model.path.absolute(),
            model.fingerprint,
            __version__,
            model.context,
            threads,
            gpu_layers,
        )
        self._most_tasks = 2 * max(1, sum(count // threads for count in cores))
        self._tasks: list[Any] = []
        self._gathered: dict[int, Run] = {}
        self._added = self.live = 0

    @property
    def hungry(self) -> bool:
        return len(self._tasks) < self._most_tasks

    def add(self, run: Run) -> int:
        prompts = {id(each.prompt) for each in (*self._gathered.values(), run)}
        if len(prompts) > _PROMPTS_PER_TASK:
            self._send()
        self._gathered[self._added] = run
        if len(self._gathered) >= _RUNS_PER_TASK:
            self._send()
        self._added += 1
        self.live += 1
        return self._added - 1

    def _send(self) -> None:
        self._tasks.append(self._task.remote(self._order, self._gathered))
        self._gathered = {}

    def results(self) -> list[tuple[int, Result | DialError]]:
        if self._gathered and self.hungry:
            self._send()
        ready, self._tasks = self._ray.wait(self._tasks, timeout=0.2)
        try:
            answer = self._ray.get(ready[0]) if ready else []
        except self._ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise DialError(f"the Ray cluster failed: {cause}") from error
        if isinstance(answer, DialError):
            raise DialError(f"on a worker: {answer}")
        self.live -= len(answer)
        return list(answer)


@contextmanager
def connect(
    address: str, model: Model, threads: int | None, gpu_layers: int | None
) -> Iterator[Cluster]:
    """Join the cluster at `address`, or start a private one if that is "local"."""
    with ExitStack() as stack:
        options: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
        if address == "local":
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="dial-ray-"))
            stack.enter_context(_environment(loopback_environment(Path(home))))
            options |= {"include_dashboard": False, "num_cpus": model.threads}
        elif address != "auto":
            _knock(address)
        import ray

        stack.callback(ray.shutdown)
        try:
            ray.init(address, **options)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            cause = str(error).partition("\n")[0]
            raise DialError(f"cannot use the Ray cluster at {address}: {cause}") from error
        yield Cluster(ray, model, threads, gpu_layers)


def _knock(address: str) -> None:
    """Ray itself would keep trying a wrong address for many minutes."""
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        if not place.hostname or not place.port:
            raise ValueError
        socket.create_connection((place.hostname, place.port), timeout=10).close()
    except ValueError as error:
        raise InputError(f"--ray takes HOST:PORT, auto or local, not {address!r}.") from error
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
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
