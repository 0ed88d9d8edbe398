"""Answers other threads' requests on one scheduler, in the thread that owns the model."""

import itertools
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import NoReturn
from weakref import WeakSet

from dial import defaults
from dial.engine.engine import Engine
from dial.engine.run import Failure, Run, Step
from dial.engine.run_state import RunState
from dial.engine.scheduler import Scheduler
from dial.engine.scoring import PromptScoring
from dial.engine.shared_scheduler import Client, SharedScheduler
from dial.errors import Busy, DialError, Stopping
from dial.serving import tokenising
from dial.serving.job import Echo, Job
from dial.serving.monitor import Monitor
from dial.serving.wakeup import Wakeup

_CONVERSATIONS = 16  # whose next turn may find their history in the cache
_MAX_PAUSE = 300.0  # seconds that a client may leave its stream unread
_LONG_PROMPT = 100_000  # characters; tokenising takes much memory, so longer prompts queue for it


@dataclass(frozen=True)
class _Ready:
    """One of a job's requests, ready for the scheduler. Its runs wait for its scoring, if any."""

    index: int
    tokens: tuple[int, ...]
    scoring: PromptScoring | None
    states: list[RunState]


@dataclass(eq=False)
class _Task:
    """The worker's record of a job."""

    job: Job
    client: Client
    prepared: Future[list[_Ready]] | None = None
    """Its requests, which its own thread is making ready. None before that, and once they start."""
    running: dict[int, int] = field(default_factory=dict)
    """The index in the job of each unfinished run, by the scheduler's number."""
    scoring: dict[int, _Ready] = field(default_factory=dict)
    """The requests whose prompts are being scored, by the scheduler's number."""
    last_read: float = field(default_factory=time.monotonic)
    """When its client was last seen to be keeping up."""

    @property
    def is_done(self) -> bool:
        """Whether, having started, it has nothing left in the scheduler."""
        return not self.running and not self.scoring


class Worker:
    """Batches the jobs of many clients.

    Any thread may `submit`, `acknowledge` and `cancel`. One thread calls `work`, and does nothing
    that a request can make slow: each job is tokenised on a thread of its own.
    """

    def __init__(self, engine: Engine, monitor: Monitor | None = None) -> None:
        self.loading = engine.loading
        self.vocabulary = engine.info.vocabulary
        self.monitor = monitor or Monitor()
        self._engine = engine
        self._news = Wakeup()  # set when there may be something new to do
        self._shared = SharedScheduler(engine, self._news.set)
        self._scheduler: Scheduler = self._shared  # another while an exclusive job runs
        self._numbers = itertools.count()
        self._long_prompts = threading.Lock()
        self._is_shared = threading.Event()  # cleared while there is an exclusive job
        self._is_shared.set()
        self._lock = threading.Lock()  # guards the next four
        self._tasks: dict[Job, _Task] = {}
        self._exclusive: _Task | None = None  # a private job that must be decoded alone
        self._threads: WeakSet[threading.Thread] = WeakSet()
        self._stopped = False
        self._runs: dict[int, _Task] = {}  # by the scheduler's number of a run or a scoring
        self._shown: RunState | None = None  # the run on the server's own screen
        engine.tree.reset(_CONVERSATIONS)

    def submit(self, job: Job) -> None:
        """Take a job on, or raise the reason not to."""
        is_exclusive = job.private and not self._engine.weights.batch_invariant
        with self._lock:
            if self._stopped:
                raise Stopping("the server is stopping.")
            if sum(each.size for each in self._tasks) + job.size > defaults.MAX_QUEUE:
                raise Busy(f"the queue is full, at {defaults.MAX_QUEUE:,} answers; try again soon.")
            if is_exclusive and self._tasks:
                raise Busy("it would have to wait to be decoded alone.")
            thread = ThreadPoolExecutor(1, initializer=self._note_thread)
            task = _Task(job, Client(next(self._numbers), thread))
            if is_exclusive:
                self._exclusive = task
                self._is_shared.clear()
            else:
                self._begin_preparing(task)
            self._tasks[job] = task
        self._news.set()

    def acknowledge(self, job: Job, steps: int) -> None:
        """Note that a job's client has taken this many more steps. One that takes none pauses."""
        job.taken += steps
        self._news.set()

    def cancel(self, job: Job) -> None:
        """End a job before the next decode."""
        job.cancelled = True
        self._news.set()

    def work(self) -> NoReturn:
        """Answer jobs for ever."""
        while True:
            self.step()

    def step(self) -> None:
        """Catch up with the jobs, and step the scheduler once. With nothing to do, wait a while."""
        self._news.clear()
        for task in self._all_tasks():
            self._attend_to(task)
        decoded = self._engine.tree.decoded
        try:
            if self._runs and not self._exclusive_rests():
                self._deliver(self._scheduler.step())
                for scoring in self._shared.take_scored():
                    self._finish_scoring(scoring)
        except Exception as error:  # it is no one request's fault, and later ones may work
            for task in dict.fromkeys(self._runs.values()):
                self._end(task, DialError(str(_as_dial_error(error))))
        if self._engine.tree.decoded == decoded:
            self._news.wait(timeout=1)

    def stop(self) -> None:
        """Refuse new jobs, send each unfinished one an error, and let go of the model."""
        with self._lock:
            self._stopped = True
        for task in self._all_tasks():
            task.job.cancelled = True
            task.client.thread.shutdown(wait=False, cancel_futures=True)
            task.job.deliver(Stopping("the server is stopping."))
        self._is_shared.set()
        self._stop_showing()
        with self._lock:
            threads = list(self._threads)
        for thread in threads:
            thread.join()

    def _all_tasks(self) -> list[_Task]:
        with self._lock:
            return list(self._tasks.values())

    def _note_thread(self) -> None:
        with self._lock:
            self._threads.add(threading.current_thread())

    def _begin_preparing(self, task: _Task) -> None:
        task.prepared = task.client.thread.submit(self._prepare, task)
        task.prepared.add_done_callback(lambda _: self._news.set())

    def _prepare(self, task: _Task) -> list[_Ready]:
        """Tokenise a job, tell it that it is accepted, and make its runs. It may take long."""
        job = task.job
        runs = self._tokenised(job)
        job.deliver([])
        if task is not self._exclusive:
            self._is_shared.wait()  # even a new prefix can change how a recurrent model decodes
        return [self._prepare_request(task, index, run) for index, run in enumerate(runs)]

    def _prepare_request(self, task: _Task, index: int, first: Run) -> _Ready:
        """Make the scoring and the runs of one of a job's requests, given its first run."""
        job = task.job
        scoring = None
        if job.top_scores is not None and not job.cancelled:
            scoring = self._shared.prepare_scoring(first.prompt, job.top_scores)
        states = []
        for number in range(job.samples):
            if job.cancelled or not job.writes:
                break
            run = first.sample(first.sampler, number)
            if task is self._exclusive:
                state = self._scheduler.prepare(run)
            else:
                state = self._shared.prepare_for(task.client, run)
            state.candidates = job.candidates
            states.append(state)
        return _Ready(index, first.prompt.tokens, scoring, states)

    def _tokenised(self, job: Job) -> list[Run]:
        """Make the first run of each of a job's requests."""
        runs: list[Run] = []
        for index, request in enumerate(job.requests):
            is_long = len(str(request.prompt)) > _LONG_PROMPT
            with self._long_prompts if is_long else nullcontext():
                if job.cancelled:
                    raise DialError("the request was cancelled.")
                runs.append(tokenising.first_run(job, index, self._engine))
        tokenising.check_scores_fit(job, runs)
        return runs

    def _attend_to(self, task: _Task) -> None:
        """End, start, pause or resume a job, as its client and its preparation call for."""
        job = task.job
        task.client.paused = job.is_behind
        if not job.is_behind:
            task.last_read = time.monotonic()
        if job.cancelled:
            self._end(task)
        elif not job.private and job.is_behind and time.monotonic() - task.last_read > _MAX_PAUSE:
            reason = f"the stream was left unread for {_MAX_PAUSE:.0f} seconds, so it was ended."
            self._end(task, DialError(reason))
        elif task is self._exclusive and self._scheduler is self._shared:
            # It gets what `generate` has in a process of its own: an empty cache, and long steps.
            self._engine.tree.reset()
            self._scheduler = self._engine.scheduler()
            self._begin_preparing(task)
        elif task.prepared and task.prepared.done():
            self._start(task, task.prepared)

    def _exclusive_rests(self) -> bool:
        """Whether an exclusive job is paused. It must go on if others are waiting for its end."""
        with self._lock:
            return bool(self._exclusive and self._exclusive.client.paused and len(self._tasks) == 1)

    def _start(self, task: _Task, prepared: Future[list[_Ready]]) -> None:
        """Give the scheduler a job's work, and offer its first run to the screen."""
        task.prepared = None
        try:
            requests = prepared.result()
        except Exception as error:
            self._end(task, _as_dial_error(error))
            return
        for ready in requests:
            if ready.scoring:
                self._shared.start_scoring(task.client, ready.scoring)
                task.scoring[ready.scoring.number] = ready
                self._runs[ready.scoring.number] = task
            else:
                self._start_runs(task, ready)
        if task.is_done:
            self._end(task)
        job = task.job
        may_show = task.running and not job.private and not self._shown
        if may_show and self.monitor.begin_run(job.requests[0]):
            self._shown = shown = requests[0].states[0]
            shown.run = replace(shown.run, measured=True)
            shown.candidates = max(job.candidates or 0, self.monitor.candidates or 0)

    def _start_runs(self, task: _Task, ready: _Ready) -> None:
        """Echo a request's prompt if its job asks for that, and give the scheduler its runs."""
        job = task.job
        if job.echoing:
            scores = ready.scoring.scores if ready.scoring else ()
            job.echoing.deliver(Echo(ready.index, ready.tokens, scores))
        for index, state in enumerate(ready.states, ready.index * job.samples):
            if task is self._exclusive:
                self._scheduler.start(state)
            else:
                self._shared.start_for(task.client, state)
            task.running[state.number] = index
            self._runs[state.number] = task

    def _finish_scoring(self, scoring: PromptScoring) -> None:
        """Send a prompt's scores, and start the runs that waited for them."""
        task = self._runs.pop(scoring.number)
        self._start_runs(task, task.scoring.pop(scoring.number))
        if task.is_done:
            self._end(task)
        self._news.set()  # known scores take no decode, so this step may have seemed idle

    def _deliver(self, steps: list[Step | Failure]) -> None:
        """Send each job its share of the steps, and end the jobs that have finished or failed."""
        deliveries: dict[_Task, list[Step]] = {}
        for step in steps:
            task = self._runs.get(step.run)
            if not task:  # another run of its job has just failed
                continue
            if isinstance(step, Failure):
                deliveries.pop(task, None)
                self._end(task, step.error)
                continue
            index = task.running[step.run]
            if calibration := task.job.request_of(index).calibration:
                step = calibration.applied_to_step(step)
            self._show(step)
            if task.job.streamed or step.result:
                deliveries.setdefault(task, []).append(replace(step, run=index))
            if step.result:
                del task.running[step.run]
                del self._runs[step.run]
        for task, delivery in deliveries.items():
            if task.is_done:
                self._end(task)  # first, or its client's next request could find the worker busy
            task.job.delivered += len(delivery)
            task.job.deliver(delivery)

    def _show(self, step: Step) -> None:
        if self._shown and self._shown.number == step.run:
            keeps_up = self.monitor.add_step(step)
            if step.result or not keeps_up:
                self._stop_showing()

    def _stop_showing(self) -> None:
        if self._shown:
            self._shown.candidates = self._runs[self._shown.number].job.candidates
            self._shown = None
            self.monitor.end_run()

    def _end(self, task: _Task, error: DialError | None = None) -> None:
        if self._shown and self._shown.number in task.running:
            self._stop_showing()
        for number in (*task.running, *task.scoring):
            self._scheduler.cancel(number)
            del self._runs[number]
        task.client.thread.shutdown(wait=False, cancel_futures=True)
        if task is self._exclusive:
            self._scheduler = self._shared
            self._engine.tree.reset(_CONVERSATIONS)
        with self._lock:
            del self._tasks[task.job]
            if task is self._exclusive:
                self._exclusive = None
                self._is_shared.set()
        if error:
            task.job.deliver(error)


def _as_dial_error(error: Exception) -> DialError:
    """Wrap any exception for delivery, since nothing that one request does may end the server."""
    return error if isinstance(error, DialError) else DialError(f"dial failed: {error!r}")
