"""Sends a report to stdout, as JSON or as a view, or to an exported page."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeGuard, TypeVar

from dial import files
from dial.jsonio import Json
from dial_cli.options.output import Format
from dial_cli.terminal import streams

if TYPE_CHECKING:
    from rich.console import RenderableType


class Reportable(Protocol):
    def to_json(self) -> Json: ...


Shown = TypeVar("Shown")
Report = TypeVar("Report", bound=Reportable)
View = Callable[[Shown, int], "RenderableType"]
"""Draws a value to a width."""


def show(report: Report, view: View[Report], format: Format) -> None:
    if format is Format.TEXT:
        draw(report, view)
    else:
        streams.write_json(report.to_json())


def draw(value: Shown, view: View[Shown]) -> None:
    from dial_cli.terminal import screen  # Rich

    screen.show(view(value, screen.width()))


def is_page(path: Path | None) -> TypeGuard[Path]:
    return path is not None and path.suffix.lower() == ".html"


def save_page(page: str, path: Path) -> None:
    with files.atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


def export(value: Shown, view: View[Shown], path: Path | None, title: str, prompt: str) -> None:
    if path:
        from dial_cli.terminal import export  # Rich

        export.export(view(value, export.WIDTH), path, title, prompt)
