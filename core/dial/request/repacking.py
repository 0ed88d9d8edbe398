"""Decides whether a job is worth repacking the model's weights for.

Repacking takes a second or two. It then speeds up decodes of a few rows, and slows down prompts
and wide decodes. So it suits a job that writes a few long texts from short prompts.
"""

from dial import defaults
from dial.llama import kernels
from dial.request.request import Request

# The lengths, in tokens, from which it pays. Several texts gain more in each decode than one does.
_LONG_ALONE = 512
_LONG_TOGETHER = 64
_TYPICAL_ANSWER = 128
_CHARACTERS_PER_TOKEN = 4


def pays_off(request: Request, runs: int, prompt_characters: int) -> bool:
    """Whether it pays for this many runs of a request, whose prompts are this long in all."""
    if request.labels or runs >= kernels.CPU.width:
        return False
    length = _likely_length(request.completed())
    if length < (_LONG_ALONE if runs == 1 else _LONG_TOGETHER):
        return False
    return runs * length > prompt_characters / _CHARACTERS_PER_TOKEN


def _likely_length(request: Request) -> int:
    """The token limit, unless that is the default one: most answers end well before it."""
    runs_to_limit = request.think or request.sampler.ignore_eos
    if request.max_tokens == defaults.TOKENS and not runs_to_limit:
        return _TYPICAL_ANSWER
    return request.max_tokens
