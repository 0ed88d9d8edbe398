"""The server's side of the socket that `generate` uses. `remote.py` has the messages."""

import json
import selectors
import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue

from dial.engine.engine import Engine
from dial.errors import DialError, InputError
from dial.jsonio import Json
from dial.request.request import Request
from dial.serving import remote
from dial.serving.job import Delivery, Job
from dial.serving.worker import Worker


@contextmanager
def serving(worker: Worker, engine: Engine) -> Iterator[bool]:
    """Answer `dial generate` on a Unix socket while the block runs.

    Yields whether it can reach this server, since another may have the socket already.
    """
    recommended = engine.recommended()
    greeting = {
        "skips_repacking": engine.weights.skips_repacking,
        "notes": engine.notes,
        "has_chat_template": bool(engine.chat_template),
        "can_reason": engine.prompter.can_reason,
        "recommended": recommended.settings,
        "unapplied": recommended.unapplied,
    }

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError, ValueError, LookupError, TypeError, DialError):
                _answer(self.request, worker, greeting)

    server = None
    with suppress(OSError, AttributeError):  # Windows has no such sockets
        remote.folder().mkdir(mode=0o700, exist_ok=True)
        with remote.connect(worker.loading) as other:
            address = None if other else remote.address(worker.loading)
        if address:
            address.unlink(missing_ok=True)
            server = socketserver.ThreadingUnixStreamServer(str(address), Handler)
            server.daemon_threads = True
            server.socket.listen(128)
            address.chmod(0o600)
    if not server or not address:
        yield False
        return
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield True
        finally:
            address.unlink(missing_ok=True)
            server.shutdown()


def _answer(connection: socket.socket, worker: Worker, greeting: Json) -> None:
    """Greet a client, read its one request, and send steps until it hangs up."""
    connection.sendall(remote.line_of(greeting))
    with connection.makefile("rb") as lines:
        body = json.loads(lines.readline())
    deliveries: SimpleQueue[Delivery] = SimpleQueue()
    request = Request.from_json(body, body["prompt"])
    job = Job([request], deliveries.put, candidates=body["candidates"], private=True)
    worker.submit(job)
    selector = selectors.PollSelector()  # a client sends nothing more, so readable means it left
    selector.register(connection, selectors.EVENT_READ)
    try:
        while not selector.select(0):
            with suppress(Empty):
                delivery = deliveries.get(timeout=0.1)
                if isinstance(delivery, DialError):
                    failure = {"error": str(delivery), "input": isinstance(delivery, InputError)}
                    return connection.sendall(remote.line_of(failure))
                if not delivery:
                    connection.sendall(remote.line_of({"accepted": True}))
                for step in delivery:
                    connection.sendall(remote.line_of(remote.step_to_json(step)))
                worker.acknowledge(job, len(delivery))
    finally:
        worker.cancel(job)
