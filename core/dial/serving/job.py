"""One client's work, as the server's other threads hand it to the worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dial.engine.run import Step
from dial.engine.scoring import TokenScore
from dial.errors import DialError
from dial.request.request import Request

MAX_UNREAD = 256  # steps that a client has yet to take, at which its job pauses
Delivery = list[Step] | DialError
"""What a job is sent: an empty list when it is accepted, then steps, or an error at any point.

A step's `run` is the run's index within the job.
"""


@dataclass(frozen=True)
class Echo:
    """One of a job's prompts, as the model read it."""

    index: int
    """Which of the job's requests it belongs to."""
    tokens: Sequence[int]
    scores: Sequence[TokenScore] = ()
    """One for each token but the first, if the job asked for scores."""


@dataclass(frozen=True)
class Echoing:
    """How a job wants its prompts sent back."""

    deliver: Callable[[Echo], object]
    """It is called for each prompt, before any step of that prompt's runs. It must not wait."""
    top: int | None = None
    """How many of the likeliest tokens each score lists; None for no scores."""
    writes: bool = True
    """If not, the job has no runs, and ends with its last echo."""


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
    token_ids: Sequence[Sequence[int]] = ()
    """If there are any, they take the place of each request's prompt."""
    echoing: Echoing | None = None
    cancelled: bool = False
    delivered: int = 0
    taken: int = 0
    """How many of the delivered steps the client has taken. See `Worker.acknowledge`."""

    @property
    def size(self) -> int:
        return len(self.requests) * self.samples

    @property
    def writes(self) -> bool:
        return not self.echoing or self.echoing.writes

    @property
    def top_scores(self) -> int | None:
        """How many likeliest tokens a prompt's scores list. None if its prompts are not scored."""
        return self.echoing.top if self.echoing else None

    @property
    def is_behind(self) -> bool:
        """Whether its client has left so many steps unread that no more should be written."""
        return self.delivered - self.taken >= MAX_UNREAD

    def request_of(self, index: int) -> Request:
        """The request of the run that has this index."""
        return self.requests[index // self.samples]
