"""One client's work, as the server's other threads hand it to the worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dial.engine.run import Step
from dial.errors import DialError
from dial.request.request import Request

MAX_UNREAD = 256  # steps that a client has yet to take, at which its job pauses
Delivery = list[Step] | DialError
"""What a job is sent: an empty list when it is accepted, then steps, or an error at any point.

A step's `run` is the run's index within the job.
"""


@dataclass(eq=False)
class Job:
    """One client's work: `samples` runs of each request."""

    requests: Sequence[Request]
    deliver: Callable[[Delivery], object]
    """It is called on the worker's threads, so it must not wait."""
    samples: int = 1
    candidates: int | None = None
    streamed: bool = True
    """If not, only each run's last step is delivered."""
    private: bool = False
    """For `generate`: it is never shown, and gets the text that a process of its own would."""
    cancelled: bool = False
    delivered: int = 0
    taken: int = 0
    """How many of the delivered steps the client has taken. See `Worker.acknowledge`."""

    @property
    def size(self) -> int:
        return len(self.requests) * self.samples

    @property
    def is_behind(self) -> bool:
        """Whether its client has left so many steps unread that no more should be written."""
        return self.delivered - self.taken >= MAX_UNREAD

    def request_of(self, index: int) -> Request:
        """The request of the run that has this index."""
        return self.requests[index // self.samples]
