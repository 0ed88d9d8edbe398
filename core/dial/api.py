"""`Model`: the Python API."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike, fspath
from typing import Any, Self, cast

from dial import arguments, defaults, generation
from dial.arguments import JOB_FIELDS, PROMPT_FIELDS, Asked, Cases
from dial.engine import runner
from dial.engine.engine import Engine
from dial.engine.loading import LoadOptions
from dial.engine.run import Run, Step
from dial.errors import InputError
from dial.jobs.batch import Answer, Batch
from dial.judges.judges import JudgeOptions, Judges
from dial.models import adapter, inspect, names
from dial.models.progress import DownloadProgress
from dial.request import calibrated
from dial.request.field import Scope
from dial.request.presets import Preset
from dial.request.reader import are_cases
from dial.request.request import Content, Request, merge
from dial.sampling.sampler import Sampler
from dial.studies import calibrate, study
from dial.studies.calibrate import CalibrationReport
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

Axes = Mapping[str, Sequence[Any]]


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
        lora: str | PathLike[str] | None = None,
        lora_scale: float | None = None,
        ctx: int | None = None,
        threads: int | None = None,
        gpu_layers: int | None = None,
        chat_template: str | None = None,
        guess_ahead: bool = True,
        repack: bool = False,
        progress: DownloadProgress | None = None,
    ) -> Self:
        """Load anything that `-m` takes, downloading it first if need be.

        `lora` is a GGUF adapter to apply, and `lora_scale` says how strongly. Default: 1.
        """
        name = fspath(name)
        asked = Request(lora=lora, lora_scale=lora_scale)
        path = names.resolve(name, progress)
        found = adapter.find(name, asked.lora, asked.lora_scale)
        loading = LoadOptions(
            name, path, ctx, threads, gpu_layers, chat_template, guess_ahead, repack, found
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
        request = arguments.one_prompt(prompt, fields | {"sampler": sampler}).completed()
        calibrated.refuse(calibrated.changes(request, self.engine.loading))
        return generation.steps(self.engine, request, candidates, measured)

    def steps(self, runs: Iterable[Run], candidates: int | None = None) -> Iterator[Step]:
        """Write many texts at once. Runs are taken from `runs` only as there is room for them."""
        return runner.steps(self.engine.scheduler(candidates, fair=True), runs)

    def prompt(self, prompt: Asked, **fields: Any) -> Prompt:
        """Tokenise text or messages, for a `Run`."""
        return arguments.one_prompt(prompt, fields).tokenised(self.engine)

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
        arguments.refuse_settings(samplers, fields)
        with arguments.few_shot(fields) as few_shot:
            request = arguments.request(prompt, PROMPT_FIELDS, fields | {"seed": seed})
            grid = self._grid(request, samplers, systems, models, vary)
            grid = grid.with_fields(few_shot.fields(grid.requests))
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
        sheet: str | None = None,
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
        arguments.refuse_settings(samplers, fields)
        judges = Judges(replace(JudgeOptions.take_from(fields), expect=expect, judge=judge))
        with ExitStack() as stack:
            few_shot = stack.enter_context(arguments.few_shot(fields))
            source = None
            asked = cast(Asked, prompt_or_cases)
            if sheet is not None or isinstance(prompt_or_cases, PathLike) or are_cases(asked):
                source = stack.enter_context(arguments.source(cast(Cases, asked), sheet=sheet))
                asked = Request()
            request = arguments.request(asked, JOB_FIELDS, fields | {"seed": seed})
            grid = self._grid(request, samplers, systems, models, vary)
            grid = grid.with_fields(few_shot.fields(grid.requests, judges, source, keep))
            reader = judges.reader(grid.requests, keep, same_settings=True)
            plan = Plan(
                grid,
                source.cases(reader) if source else [reader.from_prompt(request.prompt)],
                judges,
                source=source.name if source else "the prompt",
                samples=samples,
                best_of=best_of,
                race=race,
                keep=keep,
                ray=ray,
            )
        reader.check_kept()
        with self._engines() as engines:
            return study.run(Sweep(plan, engines), progress)

    def calibrate(
        self,
        cases: Cases,
        sampler: Sampler | None = None,
        *,
        max_error: float = defaults.MAX_ERROR,
        sheet: str | None = None,
        ray: str | None = None,
        progress: Listener[Sample, SweepReport] | None = None,
        **fields: Any,
    ) -> CalibrationReport:
        """Learn which answers can be trusted. Further keywords must name a judge, as in `sweep`."""
        calibrate.check_max_error(max_error)
        judges = Judges(JudgeOptions.take_from(fields))
        with arguments.few_shot(fields) as few_shot, arguments.source(cases, sheet=sheet) as source:
            request = arguments.request(
                calibrate.DEFAULTS, JOB_FIELDS, fields | {"sampler": sampler}
            )
            grid = calibrate.one_setting(self._grid(request, None, (), (), None))
            grid = grid.with_fields(few_shot.fields(grid.requests, judges, source))
            plan = calibrate.plan_for(grid, source, judges, (), ray)
        with self._engines() as engines:
            return CalibrationReport(study.run(Sweep(plan, engines), progress), max_error)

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
        arguments.refuse_settings(samplers, fields)
        run = arguments.one_prompt(prompt, fields).completed(defaults.ODDS_TOKENS).run(self.engine)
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
        think: bool | None = None,
        think_budget: int | None = None,
        progress: Listener[ScoredToken, ScoreReport] | None = None,
    ) -> ScoreReport:
        """Find how likely each text is: as the answer to `prompt`, or as a document's start."""
        request = Request(prompt, system=system, raw=raw, think=think, think_budget=think_budget)
        run = None
        if prompt is not None:
            run = request.completed().run(self.engine)
        elif system is not None or request.think:
            raise InputError(f"`{'think' if request.think else 'system'}` needs a `prompt`.")
        texts = [texts] if isinstance(texts, str) else texts
        return study.run(Scoring(self.engine, texts, run, sampler or Sampler()), progress)

    def batch(
        self,
        cases: Cases,
        sampler: Sampler | None = None,
        *,
        keep: Sequence[str] = (),
        sheet: str | None = None,
        ray: str | None = None,
        **fields: Any,
    ) -> Generator[Answer, None, None]:
        """Answer each case, in order. Further keywords may also name any judge of `sweep`."""
        judges = Judges(JudgeOptions.take_from(fields))
        with arguments.few_shot(fields) as few_shot, arguments.source(cases, sheet=sheet) as source:
            request = arguments.request(Request(), JOB_FIELDS, fields | {"sampler": sampler})
            request = merge(request, few_shot.fields([request], judges, source, keep))
            calibrated.refuse(calibrated.changes(request, self.engine.loading))
            job = Batch(request, Request() if "calibration" in fields else request, judges, keep)
            reader = job.reader()
            read = job.observe(source.cases(reader))
            yield from job.answers(self.engine, read, ray, streaming=False)
        reader.check_kept()

    def preset(self, found: Request | SweepReport | CalibrationReport) -> Preset:
        """Make a preset of a sweep's best row, of a calibration, or of a request on this model."""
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
        if own_adapter := loading.adapter_fields():
            base = base.but(**own_adapter)
            presets = {name: _with_its_own_adapter(each) for name, each in presets.items()}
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
            found = own.adapter  # as it was loaded, though its file may have been retrained since
            if request.model != own.name or _adapter_fields(request) != own.adapter_fields():
                found = adapter.find(request.model, request.lora, request.lora_scale)
            return replace(
                own,
                name=request.model,
                path=path,
                ctx=request.ctx or None,
                chat_template=request.chat_template,
                adapter=found,
            )

        return Engines(locate, Engine, resident=self.engine)


def _adapter_fields(request: Request) -> dict[str, Any]:
    """The request's `lora` and `lora_scale`, where they are not at their defaults."""
    return request.without("model", "ctx", "chat_template").stated(Scope.MODEL)


def _with_its_own_adapter(preset: Request) -> Request:
    """Keep a preset that names its model from taking on the adapter of the one that is loaded."""
    if "model" not in preset.given:
        return preset
    return merge(Request(lora="", lora_scale=1), preset)
