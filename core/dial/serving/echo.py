"""Lists an echoed prompt's tokens and their logprobs, as /v1/completions has them."""

import codecs
from collections.abc import Iterator, Sequence

from dial.jsonio import Json
from dial.llama.vocabulary import Vocabulary
from dial.serving.job import Echo
from dial.serving.prompts import SentPrompt

MIN_LOGPROB = -9999.0
"""The protocol's logprob for a token too unlikely to tell."""


def prompt_logprobs(prompt: SentPrompt, echo: Echo, vocabulary: Vocabulary) -> Json:
    """The `logprobs` object of a prompt. Its first token has none, as nothing comes before it."""
    tokens, scores = echo.tokens, echo.scores
    if _has_added_bos(prompt, tokens, vocabulary):
        tokens = tokens[1:]
        scores = scores[1:]
    logprobs: list[float | None] = [None]
    tops: list[dict[str, float] | None] = [None]
    for token, score in zip(tokens[1:], scores, strict=True):
        logprobs.append(max(score.logprob, MIN_LOGPROB))
        top: dict[str, float] = {}
        for each, logprob in (*score.likeliest, (token, score.logprob)):
            top.setdefault(vocabulary.piece(each), max(logprob, MIN_LOGPROB))
        tops.append(top)
    spellings = [vocabulary.spelling(token) for token in tokens]
    return {
        "tokens": [vocabulary.piece(token) for token in tokens],
        "token_logprobs": logprobs,
        "top_logprobs": tops,
        "text_offset": list(_offsets(prompt, spellings)),
    }


def _has_added_bos(prompt: SentPrompt, tokens: Sequence[int], vocabulary: Vocabulary) -> bool:
    """Whether the first token is a BOS that the client did not send."""
    if prompt.ids or not vocabulary.wants_bos or len(tokens) == 1:
        return False
    return not prompt.text.startswith(vocabulary.piece(vocabulary.bos))


def _offsets(prompt: SentPrompt, spellings: list[bytes]) -> Iterator[int]:
    """Yield the index of the character in the prompt's text at which each token begins."""
    data = b"".join(spellings) if prompt.ids else prompt.text.encode()
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    start = 0
    characters = 0
    for spelling in spellings:
        yield characters
        end = start + len(spelling)
        if spelling.startswith(b" ") and not data.startswith(b" ", start):
            end -= 1  # the tokenizer added this space
        characters += len(decoder.decode(data[start:end]))
        start = end
