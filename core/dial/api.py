"""`Model`: the Python API, which the commands call too."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self, Unpack, cast

from dial import defaults
from dial.engine import runner
from dial.engine.engine import Engine, Loading
from dial.engine.run import Run, Step
from dial.errors import InputError
from dial.interactive.conversation import Conversation
from dial.interactive.exploration import Exploration
from dial.jobs import batch
from dial.jobs.inbox import Inbox
from dial.jsonio import Json
from dial.judges.panel import Judge, Panel
from dial.models import names
from dial.models.progress import Progress
from dial.request.case import Case
from dial.request.reader import Reader, are_cases
from dial.request.request import Content, Options, Request
from dial.sampling import grid
from dial.sampling.sampler import Sampler
from dial.studies import compare, sweep
from dial.studies.compare import Compare, Comparison
from dial.studies.odds import Odds, Search
from dial.studies.samples import Sample
from dial.studies.score import Scored, Scores, Scoring
from dial.studies.study import Listener, conduct
from dial.studies.sweep import Sweep
from dial.studies.sweep_report import Design, SweepReport
from dial.text.prompt import Prompt

Asked = Content | Request
"""Text, messages, or a whole request. Keywords that are given beside a request win."""
Cases = Iterable[Mapping[str, Any] | Case]


class Model:
    """Use it from one thread at a time, and close it or use it in a `with` block."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.name = engine.loading.name
        self.notes = engine.notes
        """What a user should hear about how it was loaded."""
        self.has_chat_template = bool(engine.chat_template)

    @classmethod
    def load(
        cls,
        name: str | PathLike[str] = defaults.MODEL,
        *,
        ctx: int | None = None,
        threads: int | None = None,
        gpu_layers: int | None = None,
        chat_template: str | None = None,
        guess_ahead: bool = True,
        progress: Progress | None = None,
    ) -> Self:
        """Load anything that `-m` takes, downloading it first if need be."""
        name = fspath(name)
        path = names.resolve(name, progress)
        return cls(
            Engine(Loading(name, path, ctx, threads, gpu_layers, chat_template, guess_ahead))
        )

    def generate(
        self,
        prompt: Asked,
        sampler: Sampler | None = None,
        *,
        seed: int | None = None,
        candidates: int | None = None,
        **options: Unpack[Options],
    ) -> Iterator[Step]:
        """Write one text. The last step carries the result."""
        request = _request(prompt, defaults.TOKENS).but(seed, sampler, **options)
        return self.steps([self._run(request)], candidates)

    def steps(self, runs: Iterable[Run], candidates: int | None = None) -> Iterator[Step]:
        """Write many texts at once. Runs are taken from `runs` only as there is room for them."""
        return runner.steps(self._engine.scheduler(candidates, fair=True), runs)

    def prompt(self, prompt: Asked, **options: Unpack[Options]) -> Prompt:
        """Tokenise text or messages, for a `Run`."""
        return _request(prompt, defaults.TOKENS).but(**options).tokenised(self._engine.prompter)

    def compare(
        self,
        prompt: Asked,
        samplers: Sequence[Sampler],
        samples: int = 1,
        seed: int | None = None,
        *,
        candidates: int | None = None,
        progress: Listener[Step, Comparison] | None = None,
        **options: Unpack[Options],
    ) -> Comparison:
        """Write with each sampler, on the same dice."""
        samplers = self._grid(samplers, samples)
        compare.check_size(len(samplers) * samples)
        run = self._run(_request(prompt, self.usual_limit(options)).but(seed, **options))
        runs = [run.sample(sampler, number) for sampler in samplers for number in range(samples)]
        return conduct(Compare(self._engine.scheduler(candidates, fair=True), runs), progress)

    def sweep(
        self,
        prompt_or_cases: Asked | Cases,
        samplers: Sequence[Sampler],
        samples: int = defaults.SWEEP_SAMPLES,
        seed: int | None = None,
        expect: str | None = None,
        judge: Judge | None = None,
        *,
        check: str | None = None,
        check_timeout: float = defaults.CHECK_SECONDS,
        best_of: int = 1,
        template: str | None = None,
        ray: str | None = None,
        progress: Listener[Sample, SweepReport] | None = None,
        **options: Unpack[Options],
    ) -> SweepReport:
        """Find the sampler that suits a task, from many samples of each."""
        samplers = self._grid(samplers, samples)
        sweep.check_best_of(best_of, samples)
        panel = Panel(expect, judge, check, check_timeout)
        if are_cases(prompt_or_cases):
            base = _request("", self.usual_limit(options)).but(seed, **options)
            reader = sweep.reader(base, template, expect, check)
            cases = reader.from_all(cast(Cases, prompt_or_cases))
        elif template is None:
            request = _request(cast(Asked, prompt_or_cases), self.usual_limit(options))
            cases = iter([Case(1, None, request.but(seed, **options))])
        else:
            raise InputError("a template is filled from cases, and this is one prompt.")
        gathered = sweep.gather(cases, "the list of cases", len(samplers) * samples)
        if are_cases(prompt_or_cases):
            gathered = [case.but(max_tokens=self.usual_limit(options)) for case in gathered]
        design = Design(sweep.with_own_dice(gathered, samples), samplers, samples, best_of)
        is_end = self._engine.language.vocabulary.is_end
        with self._runner(ray) as where:
            study = Sweep(where, design, panel, self._run, is_end)
            return conduct(study, progress)

    def odds(
        self,
        prompt: Asked,
        samplers: Sequence[Sampler],
        *,
        answers: int = defaults.ODDS_ANSWERS,
        budget: int = defaults.ODDS_BUDGET,
        progress: Listener[None, Odds] | None = None,
        **options: Unpack[Options],
    ) -> Odds:
        """The likeliest whole answers, with each one's probability under each sampler."""
        engine, samplers = self._engine, self._grid(samplers)
        start = engine.at_answer(self._run(_request(prompt, defaults.ODDS_TOKENS).but(**options)))
        search = Search(
            engine.tree,
            engine.language.vocabulary,
            engine.row_for,
            start,
            samplers,
            answers,
            budget,
        )
        return conduct(search, progress)

    def score(
        self,
        texts: str | Sequence[str],
        prompt: Content | None = None,
        *,
        sampler: Sampler | None = None,
        system: str | None = None,
        raw: bool = False,
        progress: Listener[Scored, Scores] | None = None,
    ) -> Scores:
        """How likely each text is: as the answer to `prompt`, or as the start of a document."""
        if system is not None and prompt is None:
            raise InputError("--system needs a --prompt.")
        engine, texts = self._engine, [texts] if isinstance(texts, str) else texts
        before = (
            None
            if prompt is None
            else engine.at_answer(self._run(Request(prompt, system=system, raw=raw)))
        )
        sampler = engine.check(sampler or Sampler())
        scoring = Scoring(
            engine.tree, engine.language.vocabulary, engine.prompter, texts, before, sampler
        )
        return conduct(scoring, progress)

    def batch(
        self,
        cases: Cases,
        sampler: Sampler | None = None,
        *,
        seed: int | None = None,
        template: str | None = None,
        ray: str | None = None,
        trickling: bool = False,
        **options: Unpack[Options],
    ) -> Iterator[batch.Answer]:
        """Answer each case, in order. `trickling` cases are read on a thread of their own."""
        reader = Reader(Request().but(seed, sampler, **options), template)
        with self._runner(ray) as where:
            yield from batch.answers(where, Inbox(reader.from_all(cases), trickling), self._run)

    def attach(self, work: Conversation | Exploration) -> None:
        """Let a chat or an exploration write with this model."""
        self._engine.check(work.request.sampler)
        work.attach(self._engine)

    def cache(self, prompt: Asked, path: str | PathLike[str]) -> None:
        """Read a prompt through a file that keeps its KV cache, for this process and the next."""
        self._engine.read_through(self.prompt(prompt), Path(path))

    def usual_limit(self, options: Options) -> int:
        """The token limit of `compare` and `sweep`, which by default leaves room to reason."""
        reasons = not options.get("raw") and self._engine.prompter.will_reason(
            bool(options.get("think"))
        )
        return options.get("max_tokens", defaults.TOKENS if reasons else defaults.COMPARE_TOKENS)

    def check(self, sampler: Sampler) -> Sampler:
        """Return the sampler if this model can serve its bias."""
        return self._engine.check(sampler)

    def recommended(self) -> dict[str, float]:
        """The sampler settings that come with the model."""
        return self._engine.recommended()

    def facts(self) -> Json:
        """What `dial models info` shows."""
        return self._engine.facts()

    def identity(self) -> Json:
        """What of the model decides its texts."""
        engine = self._engine
        return {
            "model": engine.fingerprint,
            "chat template": engine.chat_template,
            "context": engine.language.context,
        }

    def close(self) -> None:
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, request: Request) -> Run:
        self._engine.check(request.sampler)
        return request.run(self._engine.prompter)

    def _grid(self, samplers: Iterable[Sampler], samples: int = 1) -> list[Sampler]:
        checked = (
            [self._engine.check(each) for each in samplers]
            if isinstance(samplers, Iterable)
            else []
        )
        if not checked:
            raise InputError("samplers must be a list of Sampler that is not empty.")
        if not isinstance(samples, int) or not 1 <= samples <= defaults.MAX_SAMPLES:
            raise InputError(
                f"samples must be from 1 to {defaults.MAX_SAMPLES:,}, not {samples!r}."
            )
        grid.check_size(len(checked))
        return checked

    @contextmanager
    def _runner(self, ray: str | None) -> Iterator[runner.Runner]:
        if ray is None:
            yield self._engine.scheduler()
        else:
            from dial.jobs.cluster import connect  # Ray is an optional extra

            with connect(ray, self._engine) as cluster:
                yield cluster


def _request(asked: Asked, max_tokens: int) -> Request:
    return asked if isinstance(asked, Request) else Request(asked, max_tokens=max_tokens)
