"""Counts a run's tokens of reasoning, and closes the reasoning when its budget is spent."""

from dial.llama.vocabulary import Vocabulary
from dial.text.markers import marker_tokens
from dial.text.reasoning import ReasoningFormat
from dial.text.stream import TextStream


class ThinkBudget:
    """Says which tokens dial must write to end a run's reasoning. `copy` forks it.

    The markers around the reasoning are not counted. A thought that the model opens after the
    budget is spent is closed at once.
    """

    def __init__(self, tokens: int, format: ReasoningFormat, vocabulary: Vocabulary) -> None:
        self._left = tokens
        self._cutoff = format.cutoff
        self._vocabulary = vocabulary
        self._is_thinking = False
        self.due: tuple[int, ...] = ()
        """The tokens that must come next. It is empty while the model is free."""

    def count(self, token: int, stream: TextStream) -> None:
        """Take note of a token that the stream has just been fed."""
        if self._is_thinking and not self._is_opening(token, stream):
            self._left -= 1
        is_expected = self.due[:1] == (token,)  # in `explore`, the user may pick another
        self.due = self.due[1:] if is_expected else ()
        self.close_if_spent(stream)

    def close_if_spent(self, stream: TextStream) -> None:
        """Make the closing marker due, if the stream is in a thought that has no tokens left."""
        splitter = stream.splitter
        assert splitter
        self._is_thinking = splitter.part == "thought"
        if self._is_thinking and self._left <= 0 and not self.due:
            stream.drop_partial_character()
            self.due = self._closing(stream.reasoning, splitter.held)

    def _closing(self, reasoning: str, held: str) -> tuple[int, ...]:
        """The tokens that close this reasoning, after any `held` text that may be a marker.

        They begin a new line: in mid-sentence, a model takes the marker for the end of its turn.
        """
        if held and self._cutoff.startswith(held):
            return marker_tokens(self._vocabulary, self._cutoff.removeprefix(held))
        closing = marker_tokens(self._vocabulary, self._cutoff)
        if not reasoning or reasoning.endswith("\n"):
            return closing
        return marker_tokens(self._vocabulary, "\n") + closing

    def _is_opening(self, token: int, stream: TextStream) -> bool:
        """Whether this token is of a marker that opens a thought already begun, as Apriel's is."""
        return not stream.reasoning and bool(self._vocabulary.text(token).strip())
