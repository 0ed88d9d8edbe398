"""dial's own folder of models: one folder for each source, which appears whole or not at all."""

import os
import shutil
from pathlib import Path
from urllib.parse import quote, unquote

from dial.errors import DialError
from dial.models import filenames
from dial.models.progress import Progress


def home() -> Path:
    if chosen := os.environ.get("DIAL_HOME"):
        return Path(chosen).expanduser().absolute()
    from platformdirs import user_cache_path

    return user_cache_path("dial", appauthor=False)


def _folder(source: str) -> Path:
    return home() / "models" / quote(source.lower(), safe="")


def _model_in(folder: Path) -> Path | None:
    return next(iter(filenames.models_among(folder.glob("*"))), None)


def find(source: str) -> Path | None:
    """The stored file for `owner/repo[:QUANT]`, whichever way it was first asked for."""
    repo, _, wanted = source.partition(":")
    if path := _model_in(_folder(source)):
        return path
    if not wanted:
        return _model_in(_folder(f"{repo}:{filenames.PREFERRED[0]}"))
    path = _model_in(_folder(repo))
    return path if path and filenames.quant(path.name) == wanted.upper() else None


def stored() -> dict[str, Path]:
    folders = sorted((home() / "models").glob("*%2F*"))
    return {unquote(folder.name): path for folder in folders if (path := _model_in(folder))}


def pull(source: str, progress: Progress) -> Path:
    """Fetch a model. A second process waits for the first, and then finds the work done."""
    from filelock import FileLock

    from dial.models import hub

    folder = _folder(source)
    workshop = home() / "partial" / folder.name
    try:
        for parent in (folder.parent, workshop.parent):
            parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{workshop}.lock"):
            if path := find(source):
                return path
            shutil.rmtree(workshop, ignore_errors=True)  # a killed process leaves one behind
            try:
                ready = workshop / "ready"
                ready.mkdir(parents=True)
                made = hub.fetch(source, workshop / "download", progress)
                for file in made:
                    file.rename(ready / file.name)
                ready.replace(folder)
            finally:
                shutil.rmtree(workshop, ignore_errors=True)
    except OSError as error:
        reason = error.strerror or error
        raise DialError(
            f"cannot store {source} in {home()}: {reason}. DIAL_HOME chooses another folder."
        ) from error
    return folder / made[0].name


def remove(path: Path) -> None:
    """Delete a stored model's own files, and its folder if that leaves it empty."""
    for part in filenames.part_paths(path):
        part.unlink(missing_ok=True)
    if not any(path.parent.iterdir()):
        path.parent.rmdir()
