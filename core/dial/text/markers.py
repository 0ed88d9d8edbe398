"""The tokens with which a model writes a marker, such as `</think>`."""

from dial.llama.vocabulary import Vocabulary


def marker_tokens(vocabulary: Vocabulary, marker: str) -> tuple[int, ...]:
    """Tokenise a marker: as one token if the model has one that is spelled so."""
    spelling = marker.encode()
    tokens = vocabulary.tokenize(marker, control=True)
    if len(tokens) > 1 and spelling in vocabulary.texts:
        return (vocabulary.texts.index(spelling),)
    if b"".join(map(vocabulary.spelling, tokens)) == b" " + spelling:  # SentencePiece's space
        return tuple(vocabulary.continuation(marker))
    return tuple(tokens)
