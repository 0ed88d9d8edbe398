"""Answers other threads' requests on one scheduler, in the thread that owns the model."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue

from dial import defaults
from dial.engine.engine import Engine
from dial.engine.run import Failure, Run, Step
from dial.errors import Busy, DialError, Stopping
from dial.request.request import Request

_CONVERSATIONS = 16  # whose next turn may find their history in the cache
Delivery = list[Step] | DialError
"""What a job is sent: an empty list when it is accepted, then steps, or an error at any point.

A step's `run` is the run's index within the job.
"""


@dataclass(eq=False)
class Job:
    """One client's work: `samples` runs of each request."""

    requests: Sequence[Request]
    deliver: Callable[[Delivery], object]
    """It is called on the worker's thread, so it must not wait."""
    samples: int = 1
    candidates: int | None = None
    streamed: bool = True
    """If not, only each run's last step is delivered."""
    private: bool = False
    """For `generate`: it is never shown, and gets the text that a process of its own would."""
    cancelled: bool = False
    """Any thread may set it."""
    waiting: deque[tuple[int, Run]] = field(default_factory=deque)
    running: set[int] = field(default_factory=set)

    @property
    def size(self) -> int:
        return len(self.requests) * self.samples

    def request_of(self, index: int) -> Request:
        """The request of the run that has this index."""
        return self.requests[index // self.samples]


class Worker:
    """Batches the jobs of many clients. Any thread may `submit`; one thread calls `work`."""

    def __init__(self, engine: Engine) -> None:
        self.loading = engine.loading
        self.vocabulary = engine.info.vocabulary
        self._engine = engine
        self._scheduler = engine.scheduler(fair=True)
        self._arrivals: SimpleQueue[Job] = SimpleQueue()
        self._lock = threading.Lock()  # guards the next two
        self._unfinished = 0  # runs, in all the jobs that have been submitted and not ended
        self._stopped = False
        self._jobs: dict[Job, None] = {}  # an ordered set
        self._runs: dict[int, tuple[Job, int]] = {}  # scheduler's number -> job, and index in it
        self._exclusive: Job | None = None  # a private job that must be decoded alone
        self._candidates: int | None = None
        self._shown: tuple[Job, int] | None = None  # the job and run on the server's own screen
        self._shown_steps: deque[Step] = deque()
        engine.tree.reset(_CONVERSATIONS)

    def submit(self, job: Job) -> None:
        with self._lock:
            if self._stopped:
                raise Stopping("the server is stopping.")
            if self._unfinished + job.size > defaults.MAX_QUEUE:
                raise Busy(f"the queue is full, at {defaults.MAX_QUEUE:,} answers; try again soon.")
            if job.private and self._unfinished and not self._engine.weights.batch_invariant:
                raise Busy("it would have to wait to be decoded alone.")
            self._unfinished += job.size
            self._arrivals.put(job)

    def work(self, candidates: int | None) -> Iterator[tuple[Request, Iterator[Step]]]:
        """Answer jobs for ever. With `candidates`, yield one run at a time for someone to watch.

        Taking that run's steps keeps all the others going too.
        """
        self._candidates = candidates
        while True:
            self._step()
            if self._shown:
                job, number = self._shown
                yield job.requests[0], self._follow(number)

    def stop(self) -> None:
        """Refuse new jobs, and send each unfinished one an error."""
        with self._lock:
            self._stopped = True
        while not self._arrivals.empty():
            self._jobs[self._arrivals.get()] = None
        for job in self._jobs:
            job.deliver(Stopping("the server is stopping."))

    def _follow(self, number: int) -> Iterator[Step]:
        """Yield the shown run's steps, and keep all jobs going until it ends."""
        while self._shown_steps or number in self._runs:
            if self._shown_steps:
                yield self._shown_steps.popleft()
            else:
                self._step()
        self._shown = None

    def _step(self) -> None:
        """Drop cancelled jobs, accept new ones, start waiting runs, and step the scheduler once."""
        for job in [job for job in self._jobs if job.cancelled]:
            self._end(job)
        with suppress(Empty):
            while not self._exclusive:
                idle = not self._jobs and not self._shown
                self._accept(self._arrivals.get(block=idle, timeout=1))
        for job in [job for job in self._jobs if job.waiting]:
            self._start(job)
        try:
            self._deliver(self._scheduler.step() if self._runs else [])
        except Exception as error:  # it is no one request's fault, and later ones may work
            for job in list(self._jobs):
                self._end(job, DialError(str(_as_dial_error(error))))

    def _accept(self, job: Job) -> None:
        """Tokenise a job's requests, and queue their runs."""
        engine = self._engine
        self._jobs[job] = None
        try:
            for request in job.requests:
                run = request.completed().run(engine)
                for number in range(job.samples):
                    job.waiting.append((len(job.waiting), run.sample(run.sampler, number)))
        except Exception as error:
            self._end(job, _as_dial_error(error))
            return
        if job.private and not engine.weights.batch_invariant:
            self._exclusive = job
            engine.tree.reset()
        job.deliver([])

    def _start(self, job: Job) -> None:
        """Move a job's waiting runs to the scheduler while it has room."""
        while job.waiting and self._scheduler.has_room:
            index, run = job.waiting.popleft()
            screen_is_free = self._candidates is not None and not self._shown
            show = screen_is_free and index == 0 and not job.private
            candidates = job.candidates
            if show:
                candidates = max(candidates or 0, self._candidates or 0)
            try:
                is_calibrated = bool(job.request_of(index).calibration)
                run = replace(run, measured=candidates is not None or is_calibrated)
                number = self._scheduler.add(run, candidates)
            except Exception as error:
                self._end(job, _as_dial_error(error))
                return
            self._runs[number] = job, index
            job.running.add(number)
            if show:
                self._shown = job, number

    def _deliver(self, steps: list[Step | Failure]) -> None:
        """Send each job its share of the steps, and end the jobs that have finished or failed."""
        by_job: dict[Job, list[Step]] = {}
        for step in steps:
            if step.run not in self._runs:  # another run of its job has just failed
                continue
            job, index = self._runs[step.run]
            if isinstance(step, Failure):
                by_job.pop(job, None)
                self._end(job, step.error)
                continue
            if calibration := job.request_of(index).calibration:
                step = calibration.applied_to_step(step)
            if self._shown == (job, step.run):
                self._shown_steps.append(step)
            if job.streamed or step.result:
                by_job.setdefault(job, []).append(replace(step, run=index))
            if step.result:
                job.running.remove(step.run)
                del self._runs[step.run]
        for job, delivery in by_job.items():
            if not job.running and not job.waiting:
                self._end(job)  # first, or its client's next request could find the worker busy
            job.deliver(delivery)

    def _end(self, job: Job, error: DialError | None = None) -> None:
        for number in job.running:
            self._scheduler.cancel(number)
            del self._runs[number]
        del self._jobs[job]
        with self._lock:
            self._unfinished -= job.size
        if job is self._exclusive:
            self._exclusive = None
            self._engine.tree.reset(_CONVERSATIONS)
        if error:
            job.deliver(error)


def _as_dial_error(error: Exception) -> DialError:
    """Wrap any exception for delivery, since nothing that one request does may end the server."""
    return error if isinstance(error, DialError) else DialError(f"dial failed: {error!r}")
