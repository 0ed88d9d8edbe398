"""Downloads from huggingface.co."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub as hf
from huggingface_hub import errors
from huggingface_hub.utils.logging import get_logger
from huggingface_hub.utils.tqdm import tqdm

from dial.errors import DialError, InputError
from dial.models import convert, filenames
from dial.models.progress import Progress


def fetch(source: str, folder: Path, progress: Progress) -> list[Path]:
    """Bring `owner/repo[:QUANT]` into `folder` as GGUF, and return its parts in order."""
    repo, _, wanted = source.partition(":")

    def download(name: str) -> Path:
        bar = _bar(f"Downloading {name}", progress)
        with _explained(repo):
            return Path(hf.hf_hub_download(repo, name, local_dir=folder, tqdm_class=bar))

    with _explained(repo):
        # Unlike list_repo_files, this does not retry for half a minute when there is no network.
        names = [file.rfilename for file in hf.model_info(repo, timeout=30).siblings or ()]
    if offered := {filenames.quant(name): name for name in names if filenames.is_model(name)}:
        return [download(part) for part in filenames.parts(_choose(repo, offered, wanted.upper()))]
    if wanted.upper() not in ("", convert.QUANT) or not set(convert.FILES) <= set(names):
        raise InputError(f"{repo} holds no GGUF file. Look for a repository ending in -GGUF.")
    target = folder / f"{repo.partition('/')[2]}-{convert.QUANT}.gguf"
    convert.convert(repo, download, target, progress)
    return [target]


def _choose(repo: str, offered: dict[str, str], wanted: str) -> str:
    sole = list(offered) if len(offered) == 1 else []
    for quant in [wanted] if wanted else [*filenames.PREFERRED, *sole]:
        if quant in offered:
            return offered[quant]
    missing = wanted or " or ".join(filenames.PREFERRED)
    choices = ", ".join(sorted(offered))
    raise InputError(f"{repo} has no {missing} file. Use {repo}:QUANT with one of {choices}.")


def _bar(what: str, progress: Progress) -> Any:
    """huggingface_hub reports progress only to a tqdm class."""

    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            total, initial = options.get("total"), options.get("initial", 0)
            super().__init__(total=total, initial=initial, file=io.StringIO())  # type: ignore[no-untyped-call]

        def display(self, *_: Any, **__: Any) -> None:
            progress(what, self.n, self.total or 0)

    return Bar


@contextmanager
def _explained(repo: str) -> Iterator[None]:
    """Turn the client's failures into one line each, and keep its chatter off stderr."""
    logger = get_logger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except errors.OfflineModeIsEnabled as error:
        raise DialError(f"{repo} is not stored here, and HF_HUB_OFFLINE is set.") from error
    except errors.GatedRepoError as error:
        raise DialError(
            f"{repo} is gated: accept its terms on huggingface.co, then set HF_TOKEN."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"there is no file or repository called {repo}. For a private one, set HF_TOKEN."
        ) from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        raise DialError(f"cannot download {repo}: the server answered {status}.") from error
    except Exception as error:  # the HTTP and Xet clients' errors share no other base
        if type(error) in (OSError, PermissionError) and getattr(error, "errno", None):
            raise  # the disk's, which the store explains
        cause = str(error.__cause__ or error).partition("\n")[0].rstrip(".")
        raise DialError(
            f"cannot download {repo}: {cause}. Check the network, and try again."
        ) from error
    finally:
        logger.setLevel(level)
