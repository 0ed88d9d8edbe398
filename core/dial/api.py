"""`Model`: the Python API."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self, cast

from dial import defaults, files
from dial.engine import runner
from dial.engine.engine import Engine
from dial.engine.loading import LoadOptions
from dial.engine.run import Run, Step
from dial.errors import InputError
from dial.jobs.batch import Answer, Batch
from dial.jobs.cases import CaseFile
from dial.judges.judges import JudgeOptions, Judges
from dial.models import inspect, names
from dial.models.progress import DownloadProgress
from dial.request.case import Case
from dial.request.field import Scope
from dial.request.presets import Preset
from dial.request.reader import Reader, are_cases
from dial.request.request import Content, Request, merge, names_in
from dial.sampling.sampler import Sampler
from dial.sampling.settings import NAMES as SETTING_NAMES
from dial.studies import study
from dial.studies.compare import Compare, Comparison
from dial.studies.engines import Engines
from dial.studies.grid import Grid, checked_samplers
from dial.studies.odds import Odds, Search
from dial.studies.plan import Plan
from dial.studies.samples import Sample
from dial.studies.score import ScoredToken, ScoreReport, Scoring
from dial.studies.study import Listener
from dial.studies.sweep import Sweep
from dial.studies.sweep_report import SweepReport
from dial.text.prompt import Prompt

Asked = Content | Request
"""Text, messages, or a whole request. Keywords that are given beside a request win."""
Cases = Iterable[Mapping[str, Any] | str] | PathLike[str]
Axes = Mapping[str, Sequence[Any]]
_JOB_FIELDS = names_in(Scope.JOB)


class Model:
    """A loaded model, with a method for each thing that dial can do.

    Use it from one thread at a time, and close it or use it in a `with` block. Each method's
    further keywords are the fields of a `Request`, such as `max_tokens`.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.name = engine.name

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
        repack: bool = False,
        progress: DownloadProgress | None = None,
    ) -> Self:
        """Load anything that `-m` takes, downloading it first if need be."""
        name = fspath(name)
        path = names.resolve(name, progress)
        loading = LoadOptions(
            name, path, ctx, threads, gpu_layers, chat_template, guess_ahead, repack
        )
        return cls(Engine(loading))

    def generate(
        self,
        prompt: Asked,
        sampler: Sampler | None = None,
        *,
        candidates: int | None = None,
        measured: bool = True,
        **fields: Any,
    ) -> Iterator[Step]:
        """Write one text, a token at a time. The last step carries the result.

        With `candidates`, each step has a table of that many likely tokens. `measured=False` saves
        the work of each step's `surprise` and `p_model`.
        """
        run = _request(prompt, sampler=sampler, **fields).completed().run(self.engine)
        return self.steps([replace(run, measured=measured)], candidates)

    def steps(self, runs: Iterable[Run], candidates: int | None = None) -> Iterator[Step]:
        """Write many texts at once. Runs are taken from `runs` only as there is room for them."""
        return runner.steps(self.engine.scheduler(candidates, fair=True), runs)

    def prompt(self, prompt: Asked, **fields: Any) -> Prompt:
        """Tokenise text or messages, for a `Run`."""
        return _request(prompt, **fields).tokenised(self.engine)

    def compare(
        self,
        prompt: Asked,
        samplers: Sequence[Sampler] | None = None,
        samples: int = 1,
        seed: int | None = None,
        *,
        systems: Sequence[str] = (),
        models: Sequence[str] = (),
        vary: Axes | None = None,
        candidates: int | None = None,
        progress: Listener[Step, Comparison] | None = None,
        **fields: Any,
    ) -> Comparison:
        """Write one prompt with each sampler, and each value in `vary`, from the same seeds."""
        _refuse_settings(samplers, fields)
        request = _request(prompt, ("template",), seed=seed, **fields)
        grid = self._grid(request, samplers, systems, models, vary)
        with self._engines() as engines:
            return study.run(Compare(grid, request.prompt, samples, engines, candidates), progress)

    def sweep(
        self,
        prompt_or_cases: Asked | Cases,
        samplers: Sequence[Sampler] | None = None,
        samples: int = defaults.SWEEP_SAMPLES,
        seed: int | None = None,
        expect: str | None = None,
        judge: Any = None,
        *,
        best_of: int = 1,
        race: bool = False,
        keep: Sequence[str] = (),
        systems: Sequence[str] = (),
        models: Sequence[str] = (),
        vary: Axes | None = None,
        ray: str | None = None,
        progress: Listener[Sample, SweepReport] | None = None,
        **fields: Any,
    ) -> SweepReport:
        """Find the setting that suits a task, from many samples of each.

        Further keywords may also name judges: `gold`, `check`, `rubric` and `judge_model`.
        """
        _refuse_settings(samplers, fields)
        judges = Judges(replace(JudgeOptions.take_from(fields), expect=expect, judge=judge))
        is_file = isinstance(prompt_or_cases, PathLike)
        is_one_prompt = not is_file and not are_cases(prompt_or_cases)
        asked = cast(Asked, prompt_or_cases) if is_one_prompt else Request()
        request = _request(asked, _JOB_FIELDS, seed=seed, **fields)
        grid = self._grid(request, samplers, systems, models, vary)
        reader = judges.reader(grid.requests, keep, same_settings=True)
        if is_one_prompt:
            cases = iter([reader.from_prompt(request.prompt)])
        else:
            cases = _cases(cast(Cases, prompt_or_cases), reader)
        source = str(prompt_or_cases) if is_file else "the list of cases"
        plan = Plan(
            grid,
            cases,
            judges,
            source=source,
            samples=samples,
            best_of=best_of,
            race=race,
            keep=keep,
            ray=ray,
        )
        reader.check_kept()
        with self._engines() as engines:
            return study.run(Sweep(plan, engines), progress)

    def odds(
        self,
        prompt: Asked,
        samplers: Sequence[Sampler],
        *,
        answers: int = defaults.ODDS_ANSWERS,
        budget: int = defaults.ODDS_BUDGET,
        progress: Listener[None, Odds] | None = None,
        **fields: Any,
    ) -> Odds:
        """Find the likeliest whole answers, with each one's probability under each sampler."""
        _refuse_settings(samplers, fields)
        run = _request(prompt, **fields).completed(defaults.ODDS_TOKENS).run(self.engine)
        search = Search(self.engine, run, checked_samplers(samplers), answers, budget)
        return study.run(search, progress)

    def score(
        self,
        texts: str | Sequence[str],
        prompt: Content | None = None,
        *,
        sampler: Sampler | None = None,
        system: str | None = None,
        raw: bool = False,
        progress: Listener[ScoredToken, ScoreReport] | None = None,
    ) -> ScoreReport:
        """Find how likely each text is: as the answer to `prompt`, or as a document's start."""
        if system is not None and prompt is None:
            raise InputError("`system` needs a `prompt`.")
        run = None
        if prompt is not None:
            run = Request(prompt, system=system, raw=raw).completed().run(self.engine)
        texts = [texts] if isinstance(texts, str) else texts
        return study.run(Scoring(self.engine, texts, run, sampler or Sampler()), progress)

    def batch(
        self,
        cases: Cases,
        sampler: Sampler | None = None,
        *,
        keep: Sequence[str] = (),
        ray: str | None = None,
        **fields: Any,
    ) -> Generator[Answer, None, None]:
        """Answer each case, in order. Further keywords may also name any judge of `sweep`."""
        judges = Judges(JudgeOptions.take_from(fields))
        request = _request(Request(), _JOB_FIELDS, sampler=sampler, **fields)
        job = Batch(request, request, judges, keep)
        reader = job.reader()
        yield from job.answers(
            self.engine, job.observe(_cases(cases, reader)), ray, streaming=False
        )
        reader.check_kept()

    def preset(self, found: Request | SweepReport) -> Preset:
        """Make a preset of a sweep's best row, or of a request on this model."""
        if isinstance(found, Request):
            return Preset.of(found.completed(), self.engine.loading)
        return found.preset()

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _grid(
        self,
        request: Request,
        samplers: Sequence[Sampler] | None,
        systems: Sequence[str],
        models: Sequence[str],
        vary: Axes | None,
    ) -> Grid:
        """Make the rows of a comparison or a sweep. Without `samplers`, each row keeps its own."""
        axes: dict[str, Sequence[Any]] = {"system": systems, "model": models, **(vary or {})}
        for name, values in axes.items():
            if not isinstance(values, list | tuple | range):
                raise InputError(f"the values of {name} to compare must be a list, not {values!r}.")
        if (systems and axes["system"] is not systems) or (models and axes["model"] is not models):
            raise InputError("`systems` and `models` cannot be given in `vary` as well.")
        if models:
            axes["model"] = [self.name, *models]
        for name in (*axes["model"], *axes.get("preset", ())):
            if not isinstance(name, str | PathLike):
                raise InputError(f"a model or a preset to compare needs its name, not {name!r}.")
        axes["model"] = list(map(fspath, axes["model"]))
        presets = {fspath(name): Preset.load(name).request for name in axes.pop("preset", ())}
        loading = self.engine.loading
        base = Request(model=self.name, ctx=loading.ctx, chat_template=loading.chat_template)
        listed = None if samplers is None else checked_samplers(samplers)
        return Grid(base, presets, request.without("prompt"), axes, lambda own: listed or [own])

    def _engines(self) -> Engines:
        """The models of a study. This one stays loaded, and any other joins it for its turn."""
        own = self.engine.loading

        def locate(request: Request) -> LoadOptions:
            path = own.path
            if request.model != own.name:
                path = names.resolve(request.model)
                inspect.check(path)
            ctx = request.ctx or None
            template = request.chat_template
            return replace(own, name=request.model, path=path, ctx=ctx, chat_template=template)

        return Engines(locate, Engine, resident=self.engine)


def _request(asked: Asked, allowed: Sequence[str] = (), **fields: Any) -> Request:
    """Merge keywords over what was asked. A job's or a model's field must be among `allowed`."""
    base = asked if isinstance(asked, Request) else Request(asked)
    request = merge(base, Request(**fields))
    refused = request.stated(Scope.JOB, Scope.MODEL).keys() - set(allowed)
    if refused:
        raise InputError(f"`{min(refused)}` is not an option of this method.")
    return request


def _cases(cases: Cases, reader: Reader) -> Iterator[Case]:
    if isinstance(cases, str):
        raise InputError("cases must be a list, or a pathlib.Path to a file of them.")
    if isinstance(cases, PathLike):
        with files.open_input(Path(cases)) as stream:
            yield from CaseFile(stream, fspath(cases)).cases(reader)
    else:
        yield from reader.from_all(cases)


def _refuse_settings(samplers: Sequence[Sampler] | None, fields: Mapping[str, Any]) -> None:
    """Refuse a sampler's setting as a keyword beside `samplers`, which would replace it."""
    names = fields.keys() & SETTING_NAMES
    if samplers is not None and names:
        raise InputError(f"give `{min(names)}` to each of the `samplers`, not as a keyword.")
