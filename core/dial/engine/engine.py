"""A model file, loaded: this builds the parts that write with it, and closes them."""

from functools import cached_property
from pathlib import Path
from typing import Self

from dial.cache import prompt_cache
from dial.cache.prefix import Prefix
from dial.cache.tree import PrefixTree
from dial.engine import labels
from dial.engine.loading import Loaded, LoadOptions
from dial.engine.model_info import ModelInfo
from dial.engine.past_reasoning import past_reasoning
from dial.engine.row import LogitsRow
from dial.engine.run import Run
from dial.engine.run_state import RunState
from dial.engine.scheduler import Scheduler
from dial.errors import InputError
from dial.jsonio import Json
from dial.llama.vocabulary import Vocabulary
from dial.models import filenames, inspect, ollama
from dial.sampling.recommended import Recommended, recommended
from dial.sampling.sampler import Sampler
from dial.text.prompt import Prompt
from dial.text.prompter import Prompter
from dial.text.reasoning import format_of
from dial.version import __version__


class Engine:
    """A model's weights, prompter and prefix tree. Pass `loaded` if the weights are in memory."""

    def __init__(self, loading: LoadOptions, loaded: Loaded | None = None) -> None:
        self.packaging = ollama.packaging(loading.name)
        weights, self.threads = loaded or loading.load()
        self.weights = weights
        self.chat_template = loading.chat_template or weights.metadata("tokenizer.chat_template")
        self.format = format_of(self.chat_template or "")
        vocabulary = Vocabulary(weights, self.format.markers)
        context = loading.ctx or weights.context
        self.loading = loading
        self.name = loading.name
        self.notes = weights.notes
        """What a user should hear about how it was loaded."""
        self.info = ModelInfo(loading.name, vocabulary, context)
        self.prompter = Prompter(
            loading.name, vocabulary, self.chat_template, context, weights.context, self.packaging
        )
        self.tree = PrefixTree(weights, vocabulary, self.threads)

    @property
    def guesses_ahead(self) -> bool:
        """Whether its schedulers decode speculatively."""
        return self.loading.guess_ahead and self.weights.suits_guessing

    def scheduler(self, candidates: int | None = None, fair: bool = False) -> Scheduler:
        return Scheduler(
            self.tree, self.info, candidates=candidates, guess_ahead=self.guesses_ahead, fair=fair
        )

    def state(self, run: Run) -> RunState:
        """A run to advance by hand, with no scheduler."""
        return RunState(self.info, run, self.tree.prefix_for(run.prompt))

    def at_answer(self, run: Run) -> RunState:
        """A run to advance by hand, starting after any reasoning."""
        return past_reasoning(self.state(run), self.row)

    def row(self, prefix: Prefix) -> LogitsRow:
        """A copy of the logits after this prefix."""
        ((_, logits),) = self.tree.logits([prefix])
        return LogitsRow(logits.copy(), self.info.vocabulary)

    def row_for(
        self, state: RunState, row: LogitsRow | None = None, effort: labels.Effort = labels.USUAL
    ) -> LogitsRow:
        """The row from which this run samples next: of tokens, or of labels if it is at a choice.

        Pass `row` if the logits after the run's prefix are already at hand.
        """
        row = row or self.row(state.prefix)
        search = state.label_search(row, effort)
        return search.finish(self.tree, self.info.vocabulary) if search else row

    def check_sampler(self, sampler: Sampler) -> Sampler:
        """Return the sampler, or refuse it if its bias names a token that this model lacks."""
        if not isinstance(sampler, Sampler):
            raise InputError(f"a sampler must be a Sampler, not {sampler!r}.")
        vocabulary = self.info.vocabulary
        for token in dict(sampler.bias):
            ids = vocabulary.tokens_for(token) if isinstance(token, str) else [token]
            vocabulary.check(ids, "a bias")
        return sampler

    def use_prompt_cache(self, prompt: Prompt, path: Path) -> None:
        """Process a prompt, reusing and updating the prompt cache file at `path`."""
        maker = {
            "version": __version__,
            "model": self.fingerprint,
            "modified": self.loading.path.stat().st_mtime_ns,
            "gpu": self.weights.on_gpu,
            **self.loading.adapter_identity(),
        }
        prompt_cache.read_through(self.tree, prompt, path, maker)

    @cached_property
    def fingerprint(self) -> str:
        return inspect.fingerprint(self.loading.path)

    def recommended(self) -> Recommended:
        return recommended(self.weights.metadata, self.packaging.parameters)

    def facts(self) -> Json:
        """Describe the model, for `dial models info`."""
        weights = self.weights
        size = filenames.size(self.loading.path)
        memory = weights.footprint
        adapter = self.loading.adapter
        adapter_size = adapter.path.stat().st_size if adapter else 0
        return {
            "name": self.loading.name,
            "path": str(self.loading.path),
            "size": size,
            "lora": str(adapter.path) if adapter else None,
            "architecture": weights.architecture,
            "parameters": weights.parameters,
            "weights": weights.quant,
            "context": weights.context,
            "vocabulary": self.info.vocabulary.size,
            "chat_template": bool(self.chat_template),
            "template_source": self._template_source(),
            "system": self.packaging.system,
            "reasoning": self.prompter.reasoning_name,
            "always_reasons": self.prompter.will_reason(False),
            "memory": size + adapter_size + memory.fixed,
            "memory_per_token": memory.token,
            "recommended": self.recommended().settings,
            "exact_replay": weights.batch_invariant,
            "inexact_because": weights.why_not_invariant,
            "threads": self.threads,
        }

    def _template_source(self) -> str | None:
        if self.loading.chat_template:
            return "--chat-template"
        if self.chat_template:
            return "the model's file"
        return "Ollama's own, unreadable" if self.packaging.has_template else None

    def close(self) -> None:
        self.tree.close()
        self.weights.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
