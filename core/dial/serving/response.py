"""The HTTP response to one completion request, from its submission to its line in the log."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from starlette.requests import ClientDisconnect
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from dial import jsonio
from dial.engine.run import Result, Step
from dial.errors import DialError, Stopping
from dial.jsonio import Json
from dial.serving import replies
from dial.serving.completions import CompletionRequest
from dial.serving.job import Delivery, Echo, Echoing, Job
from dial.serving.log import Log
from dial.serving.replies import Reply
from dial.serving.worker import Worker

_KEEP_ALIVE = 3.0  # seconds of silence, after which a stream gets a comment


def json_response(body: Json, status: int = 200) -> Response:
    headers = {"Retry-After": "1"} if status == 429 else None
    return Response(jsonio.dumps(body), status, headers, "application/json")


class CompletionResponse:
    """Submits one request to the worker and sends its reply. A client that leaves cancels it."""

    def __init__(self, worker: Worker, request: CompletionRequest, log: Log | None) -> None:
        self._worker, self._request, self._log = worker, request, log
        self._reply = Reply(request, worker.loading.name, worker.vocabulary)
        self._deliveries: asyncio.Queue[Delivery | Echo | ClientDisconnect] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self._results: dict[int, Result] = {}
        self._owes_log = False
        streamed = request.stream or request.logprobs is not None
        candidates = self._reply.candidates
        self._job = Job(request.requests, self._deliver, request.samples, candidates, streamed)
        self._job.token_ids = [prompt.ids for prompt in request.prompts if prompt.ids]
        if request.echo:
            self._job.echoing = Echoing(self._deliver, request.logprobs, request.writes)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._worker.submit(self._job)
        watcher = asyncio.create_task(self._cancel_on_disconnect(receive))
        try:
            await self._next_delivery()  # wait to be accepted, so that a refusal gets a status
            self._owes_log = True
            if self._request.stream:
                headers = {"Cache-Control": "no-cache"}
                stream = StreamingResponse(self._events(), 200, headers, "text/event-stream")
                return await stream.stream_response(send)
            while not self._reply.finished:
                self._add(await self._next_delivery())
            return await json_response(self._reply.whole())(scope, receive, send)
        except ClientDisconnect:
            return None
        finally:
            self._worker.cancel(self._job)
            watcher.cancel()
            self._write_log()

    def _deliver(self, delivery: Delivery | Echo) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._deliveries.put_nowait, delivery)

    def _add(self, delivery: list[Step] | Echo) -> None:
        """Add a delivery to a reply that is not streamed."""
        if isinstance(delivery, Echo):
            self._reply.add_echo(delivery)
            return
        for step in delivery:
            self._reply.add(step)

    def _chunks(self, delivery: list[Step] | Echo) -> list[Json]:
        """Turn a delivery into the chunks of a stream."""
        if isinstance(delivery, Echo):
            return list(self._reply.echo_chunks(delivery))
        return [chunk for step in delivery for chunk in self._reply.chunks(step)]

    async def _next_delivery(self) -> list[Step] | Echo:
        """Take the next delivery. It is not called while the client's connection is full."""
        delivery = await self._deliveries.get()
        if isinstance(delivery, Exception):
            raise delivery
        if isinstance(delivery, Echo):
            return delivery
        self._worker.acknowledge(self._job, len(delivery))
        self._results |= {step.run: step.result for step in delivery if step.result}
        if len(self._results) == self._job.size:
            self._write_log()  # so that a client that has its answer finds it there
        return delivery

    async def _cancel_on_disconnect(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._worker.cancel(self._job)
        self._deliveries.put_nowait(ClientDisconnect())

    def _write_log(self) -> None:
        """Log each prompt of an accepted request with its first answer, once."""
        if not self._log or not self._owes_log:
            return
        self._owes_log = False
        for number, case in self._request.cases.items():
            suffix = f"-{number}" if number else ""
            first = self._results.get(number * self._request.samples)
            self._log.add(self._reply.id + suffix, case, first)

    async def _events(self) -> AsyncIterator[str]:
        try:
            while not self._reply.finished:
                yield await self._next_events()
                await asyncio.sleep(0)  # a backlog must not keep the loop from other connections
        except DialError as error:
            _, body = replies.status_and_body(error)
            if not isinstance(error, Stopping):
                self._worker.monitor.report(f"a stream failed: {body['error']['message']}")
            yield f"data: {jsonio.dumps(body)}\n\n"
        yield "data: [DONE]\n\n"

    async def _next_events(self) -> str:
        """The next events, or a comment if there are none soon, as while a call is written."""
        deadline = self._loop.time() + _KEEP_ALIVE
        chunks: list[Json] = []
        while not chunks:
            try:
                async with asyncio.timeout_at(deadline):
                    delivery = await self._next_delivery()
            except TimeoutError:
                return ": keep-alive\n\n"
            chunks = self._chunks(delivery)
        return "".join(f"data: {jsonio.dumps(chunk)}\n\n" for chunk in chunks)
