"""A message names the cause and, where there is one, the cure."""


class DialError(Exception):
    """The job failed."""


class InputError(DialError, ValueError):
    """The job was asked for wrongly: a bad setting, prompt or file."""


class ContextFull(InputError):
    """The prompt leaves no room for an answer."""


class JobError(InputError):
    """A case has shown that the whole job is wrong, and not that case alone."""


class Busy(DialError):
    """The server cannot take this on now."""


class Stopping(DialError):
    """The server is shutting down."""
