"""`dial serve`."""

import os
import signal
from contextlib import ExitStack, closing
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import typer

from dial import defaults
from dial.calibration.calibration import Calibration
from dial.request import calibrated
from dial.request.request import Request, merge
from dial.serving import access
from dial.serving.log import Log
from dial.serving.monitor import Monitor
from dial_cli.options.given import ForServe
from dial_cli.options.help import Help
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import Candidates, Display, Live, Quiet
from dial_cli.present.server_screen import watching
from dial_cli.terminal import streams
from dial_cli.views import knobs

option = partial(typer.Option, rich_help_panel="Serving", show_default=True)
Host = Annotated[
    str,
    option(
        "--host",
        metavar="ADDRESS",
        help="The address to listen on. Any but loopback needs --api-key.",
    ),
]
Port = Annotated[
    int, option("--port", min=0, max=65535, metavar="N", help="The port; 0 picks a free one.")
]
Key = Annotated[
    str | None,
    option(
        "--api-key",
        metavar="KEY",
        help="The key that clients must send.",
        show_default="$DIAL_API_KEY",
    ),
]
Origins = Annotated[
    list[str] | None,
    option(
        "--allow-origin", metavar="URL", help="Let web pages from this origin call. Repeatable."
    ),
]
LogFile = Annotated[
    Path | None,
    option(
        "--log",
        metavar="FILE",
        help="Append each request and its response to this file, for `sweep --prompts` or `batch`.",
    ),
]
HELP = Help(
    examples=("dial serve --log requests.jsonl", "dial serve --preset app --port 8080"),
    own="--host --port --api-key --allow-origin --log --live",
    common="--temp --top-p --top-k --max-tokens --system --preset --model --ctx",
)


def serve(
    *,
    host: Host = defaults.HOST,
    port: Port = defaults.PORT,
    api_key: Key = None,
    allow_origin: Origins = None,
    log: LogFile = None,
    given: ForServe,
    live: Live = None,
    candidates: Candidates = defaults.CANDIDATES,
    quiet: Quiet = False,
    model_options: ModelOptions,
) -> None:
    """Serve the model to applications that speak OpenAI's protocol.

    On a terminal, it shows the table of candidates for their requests. The settings given here
    are defaults, and a request's own win. While it runs, `dial generate` uses it too, and so
    skips loading the model.
    """
    base = given.request().completed()
    base = merge(base, given.few_shot.fields([base], "utf-8"))
    origins = [*map(access.checked_origin, allow_origin or ())]
    key = access.checked_key(os.environ.get("DIAL_API_KEY") or None if api_key is None else api_key)
    display = Display(live=live, candidates=candidates, quiet=quiet)
    monitor = Monitor(display.table_size, key)
    with ExitStack() as stack:
        screen = stack.enter_context(ExitStack())  # it starts last, and must also end last
        listener = stack.enter_context(access.listen(host, port, key))
        address, port = listener.getsockname()[:2]
        kept = stack.enter_context(closing(Log(log, monitor.report))) if log else None
        engine = stack.enter_context(model_options.load(base))
        base = given.sampling.recommend(base, engine)
        engine.check_sampler(base.sampler)
        base.check_examples_fit(engine)
        why_void = _why_void(base, given.calibration_changes(base, engine.loading))
        if why_void:
            base = base.but(
                calibration=Calibration.void("the server's settings void its calibration")
            )
        from dial.serving import local, web
        from dial.serving.worker import Worker

        worker = Worker(engine, monitor)
        rules = access.Access(ip_address(address).is_loopback, key, origins)
        stack.enter_context(web.serving(web.application(worker, base, rules, kept), listener))
        if not stack.enter_context(local.serving(worker, engine)):
            streams.notice("`dial generate` will not use this server: it cannot open its socket.")
        stack.callback(worker.stop)
        signal.signal(signal.SIGTERM, _end)
        place = f"[{address}]" if ":" in address else address
        streams.notice(f"serving {engine.name} at http://{place}:{port}/v1")
        limit = (
            "no limit" if base.max_tokens == defaults.NO_LIMIT else f"{base.max_tokens:,} tokens"
        )
        streams.notice(f"unless a request says otherwise: {knobs.settings(base.sampler)} · {limit}")
        if why_void:
            streams.complain(f"every answer is flagged: the calibration does not hold {why_void}.")
        elif base.calibration:
            streams.notice("answers have a confidence, unless a request changes any setting.")
        screen.enter_context(watching(monitor, display))
        worker.work()


def _why_void(base: Request, changed: list[str]) -> str | None:
    """Why the preset's calibration cannot hold on this server, if it has one and it cannot."""
    if changed:
        return f"after a change to {calibrated.listed(changed)}"
    if base.calibration and base.vote > 1:
        return "without its vote, which the server does not take"
    return None


def _end(*_: object) -> None:
    """Exit with 0 on SIGTERM, which is how a server usually ends."""
    raise SystemExit(0)
