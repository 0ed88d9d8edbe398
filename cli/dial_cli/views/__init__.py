"""Values in, text out. A view has no side effects.

The views named here need Rich, which would add a tenth to a short run that never draws. So each is
imported when it is first called.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dial_cli.views.calibration import calibration_view as calibration_view
    from dial_cli.views.columns import comparison_view as comparison_view
    from dial_cli.views.models import info_view as info_view
    from dial_cli.views.models import list_view as list_view
    from dial_cli.views.odds import odds_view as odds_view
    from dial_cli.views.page import calibration_page as calibration_page
    from dial_cli.views.page import sweep_page as sweep_page
    from dial_cli.views.run import RunView as RunView
    from dial_cli.views.score import score_view as score_view
    from dial_cli.views.sweep import sweep_view as sweep_view

_HOMES = {
    "RunView": "run",
    "calibration_page": "page",
    "calibration_view": "calibration",
    "comparison_view": "columns",
    "info_view": "models",
    "list_view": "models",
    "odds_view": "odds",
    "score_view": "score",
    "sweep_page": "page",
    "sweep_view": "sweep",
}


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in _HOMES:
        raise AttributeError(name)
    module = f"{__name__}.{_HOMES[name]}"
    return lambda *given, **named: getattr(import_module(module), name)(*given, **named)
