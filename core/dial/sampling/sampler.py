"""Settings that can be applied to logits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from dial.sampling.settings import Settings

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from dial.sampling.distribution import Distribution
    from dial.sampling.penalties import Lexicon


class Sampler(Settings):
    """A frozen, validated set of sampling settings."""

    def distribution(
        self,
        logits: ArrayLike,
        *,
        history: Sequence[int] = (),
        mask: ArrayLike | None = None,
        coin: bool = False,
        lexicon: Lexicon | None = None,
    ) -> Distribution:
        """The tokens that can be rolled, and their probabilities.

        `history` is the prompt and the text so far, or the text alone if `penalty_scope` is
        "answer". `mask` is true for each token that a constraint allows, and `coin` says whether
        XTC applies at this step.
        """
        from dial.sampling import chain  # NumPy is imported on first use

        adjusted = chain.adjust(self, chain.checked(logits), history, lexicon)
        return chain.truncate(self, adjusted, mask, coin)
