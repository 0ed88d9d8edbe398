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
from dial.models.checkpoint import Checkpoint
from dial.models.progress import DownloadProgress
from dial.models.sources import HubSource


def fetch(source: HubSource, folder: Path, progress: DownloadProgress) -> list[Path]:
    """Bring a model into `folder` as GGUF, and return its parts in order."""
    repo, wanted, revision = source.repo, source.wanted, source.revision

    def download(name: str) -> Path:
        bar = _progress_bar(f"Downloading {name}", progress)
        with _explaining_errors(repo):
            return Path(
                hf.hf_hub_download(repo, name, revision=revision, local_dir=folder, tqdm_class=bar)
            )

    with _explaining_errors(repo):
        # Unlike list_repo_files, this does not retry for half a minute when there is no network.
        info = hf.model_info(repo, revision=revision, timeout=30)
        names = [file.rfilename for file in info.siblings or ()]
    if chosen := source.choose(names):
        return [download(part) for part in filenames.parts(chosen)]
    checkpoint = Checkpoint(names, download)
    if wanted.upper() not in ("", convert.QUANT) or not checkpoint.is_complete:
        raise InputError(f"{repo} holds no GGUF file. Look for a repository ending in -GGUF.")
    target = folder / f"{repo.partition('/')[2]}-{convert.QUANT}.gguf"
    draft = target.with_suffix(".incomplete")
    convert.convert(repo, checkpoint, draft, progress)
    return [draft.replace(target)]


def _progress_bar(what: str, progress: DownloadProgress) -> Any:
    """A tqdm class that calls `progress`, since huggingface_hub reports to nothing else."""

    class Bar(tqdm):
        def __init__(self, **options: Any) -> None:
            total = options.get("total")
            initial = options.get("initial", 0)
            super().__init__(total=total, initial=initial, file=io.StringIO())  # type: ignore[no-untyped-call]

        def display(self, *_: Any, **__: Any) -> None:
            progress(what, self.n, self.total or 0)

    return Bar


@contextmanager
def _explaining_errors(repo: str) -> Iterator[None]:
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
            raise  # a disk error, which `store.pull` explains
        cause = str(error.__cause__ or error).partition("\n")[0].rstrip(".")
        raise DialError(
            f"cannot download {repo}: {cause}. Check the network, and try again."
        ) from error
    finally:
        logger.setLevel(level)
