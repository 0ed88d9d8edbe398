"""Reads the `prompt` of /v1/completions, which is text or token ids, or a list of either."""

from typing import Any, NamedTuple

from dial import defaults, files
from dial.errors import InputError
from dial.llama.vocabulary import Vocabulary


class SentPrompt(NamedTuple):
    """A prompt as the client sent it."""

    text: str
    """For token ids, the text that they spell."""
    ids: tuple[int, ...] = ()
    """Empty if it was sent as text."""

    @property
    def suits_a_case(self) -> bool:
        """Whether `batch` would take its text as a prompt. Token ids can spell anything."""
        try:
            return bool(files.checked_text(self.text, "the prompt").strip())
        except InputError:
            return False


def read_prompts(value: Any, vocabulary: Vocabulary) -> list[SentPrompt]:
    """Check a body's `prompt`, and list its prompts, up to one more than a request may have."""
    prompts = [value] if isinstance(value, str) or _is_ids(value) else value
    if isinstance(prompts, list) and prompts:
        prompts = prompts[: defaults.MAX_ANSWERS + 1]
        if all(isinstance(each, str) for each in prompts):
            return [SentPrompt(text) for text in prompts]
        if all(map(_is_ids, prompts)):
            return [_from_ids(ids, vocabulary) for ids in prompts]
    raise InputError(
        'the request needs a "prompt": a text, a list of token ids, or a list of several texts or '
        "of several such lists."
    )


def _is_ids(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(type(each) is int for each in value)


def _from_ids(ids: list[int], vocabulary: Vocabulary) -> SentPrompt:
    vocabulary.check(ids, "the prompt")
    data = b"".join(map(vocabulary.spelling, ids))
    return SentPrompt(data.decode(errors="replace"), tuple(ids))
