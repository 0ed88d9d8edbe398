"""A preset: a request without its prompt and seed, in a small TOML file that people can edit."""

import os
import re
import tomllib
from collections.abc import Sequence
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from dial import files, jsonio
from dial.engine.loading import LoadOptions
from dial.errors import InputError
from dial.jsonio import Json
from dial.request.field import Scope
from dial.request.parsing import parse_fields
from dial.request.request import FIELDS, Request, as_plain_fields, names_in
from dial.sampling.sampler import Sampler
from dial.sampling.settings import NAMES as SETTING_NAMES
from dial.text.constraint import Constraint

KIND, VERSION = "dial-preset", 2
_NOT_IN_CASES = names_in(Scope.MODEL, Scope.JOB, Scope.MEASURED)
_NOT_KEPT = ("prompt", "seed")


class Preset:
    """A saved request: the whole sampler, and any other fields but the prompt and the seed.

    Those other fields can be given in `options`, as keywords, or both.
    """

    def __init__(
        self, sampler: Sampler | None = None, options: Json | None = None, **fields: Any
    ) -> None:
        fields = {**(options or {}), **fields}
        unknown = fields.keys() - {*SETTING_NAMES, *FIELDS}
        unfit = unknown or fields.keys() & _NOT_KEPT
        if unfit:
            raise InputError(f"a preset holds no {min(unfit)}.")
        self.request = Request(sampler=sampler or Sampler(), **fields)

    @staticmethod
    def of(request: Request, loading: LoadOptions) -> "Preset":
        """Make a preset of a request, and of the options with which its model was loaded."""
        if not request.keeps_template:
            request = request.without("template")
        elif shown := request.shown_examples:
            request = request.but(examples=shown).without("shots")
        else:  # the template stays, so a preset is used in the same way whichever number won
            request = request.but(shots=0).without("examples")
        kept = request.without(*_NOT_KEPT, *names_in(Scope.MODEL)).given
        kept = {**kept, **loading.adapter_fields()}
        model = loading.lasting_name
        return Preset(**kept, model=model, ctx=loading.ctx, chat_template=loading.chat_template)

    @property
    def sampler(self) -> Sampler:
        return self.request.sampler

    @property
    def options(self) -> dict[str, Any]:
        """The keywords for `Model.generate` or `Model.batch`."""
        request = self.request
        job = request.stated(Scope.JOB)
        job |= request.stated(Scope.MEASURED)
        if not request.calibration:  # these say how a batch reads its answers
            job = {name: job[name] for name in job if name not in ("extract", "vote", "vote_by")}
        return request.stated(Scope.WRITING) | job

    @property
    def load_options(self) -> dict[str, Any]:
        """The keywords for `Model.load`."""
        return self.request.without("model").stated(Scope.MODEL)

    def __getattr__(self, name: str) -> Any:
        """Give a field such as `model` or `vote`, or None if the preset does not set it."""
        if name not in _NOT_IN_CASES:
            raise AttributeError(f"a preset has no {name!r}")
        return self.request.given.get(name)

    @staticmethod
    def load(name: str | PathLike[str]) -> "Preset":
        path = require(name)
        body = _read_toml(path)
        version = body.pop("version", None)
        if not isinstance(version, int):
            raise InputError(f"the preset {path} has no version; add version = {VERSION}.")
        if version > VERSION:
            raise InputError(f"the preset {path} has format version {version}; upgrade dial.")
        try:
            return Preset(**_fields_of(body, version))
        except InputError as error:
            raise InputError(f"in the preset {path}: {error}") from error

    def save(self, name: str | PathLike[str], comments: Sequence[str] = ()) -> Path:
        """Write the preset, under these comments. It replaces no file but another preset."""
        import tomli_w

        path = check_replaceable(name)
        settings = self.sampler.stated()
        bias = self.sampler.to_json().get("bias", {})
        if not isinstance(bias, dict):
            settings["bias"] = bias
        body = {"format": KIND, "version": VERSION, **self.to_fields(), "settings": settings}
        body |= {name: each.to_json() for name, each in self.request.stated(Scope.MEASURED).items()}
        head = "".join(f"# {''.join(filter(str.isprintable, each))}\n" for each in comments)
        multiline = r"\r" not in jsonio.dumps(body)  # a multiline string would lose a CR
        with files.atomic_write(path) as file:
            file.write((head + tomli_w.dumps(body, multiline_strings=multiline)).encode())
        return path

    def to_fields(self) -> Json:
        """What its file holds, apart from the sampler and what was measured."""
        stated = self.request.stated(Scope.MODEL) | self.request.stated(Scope.JOB)
        stated |= self.request.stated(Scope.WRITING)
        return as_plain_fields(stated)


def _fields_of(body: Json, version: int) -> Json:
    """Read a preset's fields, under any name that a case may give them."""
    body = {name: value for name, value in body.items() if value != {} or name == "schema"}
    fields = {name: body.pop(name) for name in _NOT_IN_CASES if name in body}
    if isinstance(body.get("schema"), str):
        body["schema"] = jsonio.loads(body["schema"], "its schema")
    labels = body.get("choice")
    if version == 1 and isinstance(labels, list) and len(labels) == 1:  # it allowed a lone label
        fields["constraint"] = Constraint.among((str(body.pop("choice")[0]),))
    return fields | parse_fields(body, strict=True)


def _read_toml(path: Path) -> Json:
    try:
        body = tomllib.loads(files.read_file(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not a preset: it is not valid TOML ({error}).") from error
    if body.pop("format", None) != KIND:
        raise InputError(f'{path} is not a preset: it lacks format = "{KIND}".')
    return body


def folder() -> Path:
    """The folder that holds named presets."""
    if chosen := os.environ.get("DIAL_HOME"):
        return Path(chosen).expanduser().absolute() / "presets"
    from platformdirs import user_config_path

    return user_config_path("dial", appauthor=False) / "presets"


def names() -> list[str]:
    return sorted(path.stem for path in folder().glob("*.toml"))


def path_of(name: str | PathLike[str]) -> Path:
    """The path of a preset, whether or not it exists.

    A name with a slash, or that ends in .toml, is a path already. Any other is in dial's folder.
    """
    if not isinstance(name, str) or re.search(r"[/\\]|\.toml$", name, re.IGNORECASE):
        return files.expanded(os.fspath(name))
    if not re.fullmatch(r"\w[\w. -]*", name):
        raise InputError(
            f"{name!r} cannot name a preset: use letters, digits, - and _, or FILE.toml."
        )
    return folder() / f"{name}.toml"


def require(name: str | PathLike[str]) -> Path:
    """The path of a preset that must exist."""
    path = path_of(name)
    if path.exists():
        return path
    near = get_close_matches(str(name), names(), n=1)
    if Path(f"{name}.toml").is_file():
        near = [f"{name}.toml"]
    if near:
        raise InputError(f"there is no preset {name}. Did you mean {near[0]}?")
    raise InputError(f"there is no preset {name}. `dial presets list` shows those that there are.")


def check_replaceable(name: str | PathLike[str]) -> Path:
    """Check that a preset can be saved under this name, and return its path.

    A command calls this first, so that it refuses before its work is done, and not after.
    """
    path = path_of(name)
    if path.parent == folder():
        path.parent.mkdir(parents=True, exist_ok=True)
    files.check_writable(path)
    if path.exists() and path.stat().st_size:
        try:
            version = _read_toml(path).get("version", VERSION)
        except InputError as error:
            raise InputError(f"{error} So it is left alone; choose another name.") from error
        if version not in range(VERSION + 1):
            raise InputError(
                f"{path} is a later dial's preset, so it is left alone; choose another name."
            )
    return path


def remove(name: str) -> Path:
    path = require(name)
    if path.parent != folder():
        _read_toml(path)  # refuses a file that is not a preset
    path.unlink()
    return path
