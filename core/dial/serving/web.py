"""OpenAI's routes, on Starlette and uvicorn. Only `dial serve` imports this."""

import asyncio
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HTTPRequest
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from dial import defaults, jsonio
from dial.errors import DialError, InputError, Stopping
from dial.jsonio import Json
from dial.request.request import Request
from dial.serving import completions, replies
from dial.serving.access import Access
from dial.serving.log import Log
from dial.serving.monitor import Monitor
from dial.serving.response import CompletionResponse, json_response
from dial.serving.worker import Worker

_GRACE = 1.0  # seconds for clients to take their last bytes, when the server stops


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stop, and hang up on the clients that have stalled. Their requests then end as usual."""
        asyncio.get_running_loop().call_later(_GRACE, self._hang_up)
        await super().shutdown(sockets)

    def _hang_up(self) -> None:
        for connection in list(self.server_state.connections):
            connection.transport.abort()


@contextmanager
def serving(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """Serve HTTP on another thread while the block runs."""
    config = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
    )
    server = _Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def application(worker: Worker, base: Request, access: Access, log: Log | None) -> ASGIApp:
    model = {
        "id": worker.loading.name,
        "object": "model",
        "created": int(time.time()),
        "owned_by": "dial",
    }

    async def complete(call: HTTPRequest, chat: bool) -> ASGIApp:
        request = await run_in_threadpool(_parse, await _read_body(call), chat, base, worker)
        return CompletionResponse(worker, request, log)

    def fixed(path: str, body: Json) -> Route:
        async def answer(_: HTTPRequest) -> Response:
            return json_response(body)

        return Route(path, answer)

    routes = [
        Route("/v1/chat/completions", partial(complete, chat=True), methods=["POST"]),
        Route("/v1/completions", partial(complete, chat=False), methods=["POST"]),
        fixed("/v1/models", {"object": "list", "data": [model]}),
        fixed("/v1/models/{name:path}", model),
        fixed("/health", {"status": "ok"}),
    ]
    handler = partial(_handle_error, worker.monitor)
    handlers = dict.fromkeys((DialError, HTTPException, ClientDisconnect), handler)
    app = Starlette(routes=routes, exception_handlers=handlers)
    return _guarded(app, access, worker.monitor)


def _guarded(app: ASGIApp, access: Access, monitor: Monitor) -> ASGIApp:
    """Wrap the app in its checks: first the Host and Origin, then CORS, then the API key."""

    async def check_key(scope: Scope, receive: Receive, send: Send) -> None:
        problem = None
        if scope["path"] != "/health":
            problem = access.why_unauthorised(Headers(scope=scope))
        respond = _refusal(monitor, 401, problem) if problem else app
        await respond(scope, receive, send)

    cors = CORSMiddleware(  # it answers a preflight, which carries no key
        check_key,
        allow_origin_regex=access.origin_pattern,
        allow_methods=["*"],
        allow_headers=["*"],
    )

    async def check_site(scope: Scope, receive: Receive, send: Send) -> None:
        problem = access.why_forbidden(Headers(scope=scope))
        respond = _refusal(monitor, 403, problem) if problem else cors
        await respond(scope, receive, send)

    return check_site


async def _read_body(call: HTTPRequest) -> bytes:
    limit = defaults.MAX_TEXT_BYTES
    too_large = f"the body is over the limit of {limit // 2**20} MiB."
    if int(call.headers.get("content-length", 0)) > limit:
        raise HTTPException(413, too_large)
    body = bytearray()
    async for chunk in call.stream():
        body += chunk
        if len(body) > limit:
            raise HTTPException(413, too_large)
    return bytes(body)


def _parse(body: bytes, chat: bool, base: Request, worker: Worker) -> completions.CompletionRequest:
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError("the body is not UTF-8.") from error
    return completions.read(jsonio.loads(text, "the body"), chat, base, worker.vocabulary)


async def _handle_error(monitor: Monitor, call: HTTPRequest, error: Exception) -> Response:
    if isinstance(error, DialError):
        status, body = replies.status_and_body(error)
        if not isinstance(error, Stopping):
            what = "a request failed" if status >= 500 else "refused a request"
            monitor.report(f"{what} ({status}): {body['error']['message']}")
        return json_response(body, status)
    if not isinstance(error, HTTPException):
        return Response(status_code=400)  # nobody is left to read it
    message = error.detail
    if call.url.path.startswith("/v1/responses"):
        message = replies.NO_RESPONSES_API
    elif error.status_code in (404, 405):
        message = (
            f"dial does not serve {call.method} {call.url.path}. It has POST /v1/chat/completions "
            "and /v1/completions, and GET /v1/models and /health."
        )
    return _refusal(monitor, error.status_code, message)


def _refusal(monitor: Monitor, status: int, message: str) -> Response:
    monitor.report(f"refused a request ({status}): {message}")
    return json_response(replies.error_body(status, message), status)
