"""A scripted OpenAI-compatible server on loopback, run in a thread of the test process.

    with ModelServer() as model:                      # model.url is the base_url; model.toml() configures it
        gate = Gate()
        script = model.script(
            [Call("pantry", {"item": "eggs"})],       # the reply to the first request
            ["Make ", gate, "an omelette."],          # the reply to the second, and to any after it
        )
        send(f"What can I cook? {script.key}")
        await gate.reached                            # or, in a sync test, gate.reached.wait()
        gate.release()
        request = await script.request(1)             # or script.request(1).wait()
        request.messages, request.tools, request.prompt, len(script.requests)
        await request.disconnected                    # the client hung up before the reply ended

A request follows the script whose key is in its latest user message, so tests can share one server.
Without a script the reply is "echo: " and that message. A reply is a step, a list of steps, or a function
from the Request to either; a string is a step that sends that text. The finish reason, usage and `[DONE]`
are added unless a step says otherwise. Like a strict provider, the server answers 400 to a history that
has an empty assistant message or a tool call without exactly one result, or whose roles do not alternate.
"""

import asyncio
import json
import re
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

DEADLINE_S = 60


class Signal:
    """Something that happens once. Await it, or call `wait`; both fail after a generous deadline."""

    def __init__(self):
        self.future = Future()

    def set(self, value=None):
        if not self.future.done():
            self.future.set_result(value)

    def is_set(self):
        return self.future.done()

    def wait(self, timeout=DEADLINE_S):
        return self.future.result(timeout)

    def __await__(self):
        return asyncio.wait_for(self.forever(), DEADLINE_S).__await__()

    async def forever(self):
        return await asyncio.shield(asyncio.wrap_future(self.future))


class Gate:
    """Holds the reply until the test releases it. Once released, it stays open."""

    def __init__(self):
        self.reached = Signal()
        self.released = Signal()

    def release(self):
        self.released.set()


@dataclass
class Reasoning:
    text: str


@dataclass
class Call:
    """A tool call; several in one reply are parallel. Arguments given as a string are sent as they are."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str | None = None
    extra: dict = field(default_factory=dict)


@dataclass
class Pace:
    """Wait this long before each later piece of text or reasoning."""

    seconds: float


@dataclass
class Finish:
    """The finish reason, such as "length" or "content_filter"."""

    reason: str


@dataclass
class Usage:
    input_tokens: int
    output_tokens: int


@dataclass
class Raw:
    """Bytes or text written as they are, or a dict sent as one event."""

    content: bytes | str | dict


@dataclass
class HttpError:
    """An HTTP answer in place of the stream. A `body` replaces the usual JSON around the message."""

    status: int
    message: str = "The scripted model failed."
    headers: dict = field(default_factory=dict)
    body: str | None = None


@dataclass
class StreamError:
    """An error event inside the 200, which ends the stream."""

    message: str = "The scripted model failed."


@dataclass
class End:
    """End the stream here, with no finish reason; `abruptly` drops the connection too."""

    abruptly: bool = False


@dataclass
class Request:
    body: dict
    headers: Any
    client_port: int
    disconnected: Signal = field(default_factory=Signal)

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def tools(self):
        """The names of the tools on offer."""
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    @property
    def prompt(self):
        """The latest user message."""
        return self._latest("user")

    @property
    def system(self):
        return self._latest("system")

    def _latest(self, role):
        content = next((each["content"] for each in reversed(self.messages) if each["role"] == role), "")
        return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


class Script:
    def __init__(self, key, replies, in_system=False):
        self.key, self.replies, self.in_system = key, replies, in_system
        self.requests: list[Request] = []
        self._arrivals = defaultdict(Signal)
        self._lock = threading.Lock()

    def request(self, index=0):
        """A Signal that gives the request with this index."""
        with self._lock:
            return self._arrivals[index]

    def answer(self, request):
        index = len(self.requests)
        self.requests.append(request)
        self.request(index).set(request)
        if flaw := history_flaw(request.messages):
            return [HttpError(400, flaw)]
        reply = self.replies[min(index, len(self.replies) - 1)]
        steps = reply(request) if callable(reply) else reply
        return list(steps) if isinstance(steps, list | tuple) else [steps]


def history_flaw(messages):
    """Why a strict provider would refuse these messages, or None."""
    if not messages:
        return "messages must not be empty"
    unanswered = []
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            if message.get("tool_call_id") not in unanswered:
                return f"messages[{index}] is a tool result that answers no open call"
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            break
        elif message["role"] == "assistant":
            unanswered = [call["id"] for call in message.get("tool_calls") or []]
            if len(set(unanswered)) < len(unanswered):
                return f"messages[{index}] repeats a tool call's id"
            if not unanswered and not message.get("content"):
                return f"messages[{index}] is an empty assistant message"
    if unanswered:
        return f"the tool calls {unanswered} have no result"
    roles = "".join("c" if each.get("tool_calls") else each["role"][0] for each in messages)
    return None if re.fullmatch(r"s?(u(ct+)*a)*u(ct+)*", roles) else f"the roles are out of order: {roles}"


def url_citation(url, title):
    return {
        "type": "url_citation",
        "url_citation": {"url": url, "title": title, "start_index": 0, "end_index": 4},
    }


def chunk(delta, finish_reason=None):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


class ModelServer:
    def __init__(
        self, default: Callable | list | str = lambda request: ["echo: ", request.prompt], *, tls=None
    ):
        self._tls = tls
        self.template: Callable | None = None
        """Makes this llama-server: gives the JSON that /apply-template answers to a body."""
        self.default = Script("", [default])
        self.requests: list[Request] = []
        self._scripts: list[Script] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="model-server", daemon=True)

    def script(self, *replies, key=None, in_system=False):
        """Replies for successive requests; the last one repeats. The key is made up unless given.

        With `in_system` the key is looked for in the system message, which tells an agent's nodes apart.
        When several scripts match, the newest is followed.
        """
        script = Script(key or f"k{uuid.uuid4().hex[:10]}", replies, in_system)
        self._scripts.append(script)
        return script

    def toml(self, name="default", **settings):
        """The table for inlay.toml that points a model at this server."""
        values = {"base_url": self.url, "name": "scripted", **settings}
        return f"[models.{name}]\n" + "".join(f"{key} = {json.dumps(each)}\n" for key, each in values.items())

    def __enter__(self):
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        app = web.Application(client_max_size=1 << 30)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/apply-template", self._apply_template)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048, ssl_context=self._tls).start()
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}/v1"

    def _script_for(self, request):
        prompt, system = request.prompt, request.system
        matches = (each for each in self._scripts[::-1] if each.key in (system if each.in_system else prompt))
        return next(matches, self.default)

    async def _apply_template(self, http):
        return web.json_response(self.template(await http.json()))

    async def _complete(self, http):
        request = Request(await http.json(), http.headers, http.transport.get_extra_info("peername")[1])
        self.requests.append(request)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        if self.template:
            response.headers["Server"] = "llama.cpp"
        try:
            return await _play(self._script_for(request).answer(request), http, response)
        except ConnectionError:
            request.disconnected.set()
            return response
        except asyncio.CancelledError:
            request.disconnected.set()
            raise


async def _play(steps, http, response):
    async def send(content):
        await response.prepare(http)
        if isinstance(content, dict):
            content = f"data: {json.dumps(content)}\n\n"
        await response.write(content.encode() if isinstance(content, str) else content)

    pace, pieces, calls, reason, usage = 0, 0, 0, None, None
    for step in steps:
        match step:
            case str() | Reasoning():
                if pace:
                    await asyncio.sleep(pace)
                pieces += 1
                await send(
                    chunk({"content": step} if isinstance(step, str) else {"reasoning_content": step.text})
                )
            case Call(name, arguments, call_id, extra):
                text = arguments if isinstance(arguments, str) else json.dumps(arguments)
                head = {"id": call_id or f"call_{uuid.uuid4().hex[:12]}", "type": "function", **extra}
                for part in (
                    {**head, "function": {"name": name, "arguments": text[: len(text) // 2]}},
                    {"function": {"arguments": text[len(text) // 2 :]}},
                ):
                    await send(chunk({"tool_calls": [{"index": calls, **part}]}))
                calls += 1
            case Gate():
                step.reached.set()
                await step.released.forever()
            case Pace():
                pace = step.seconds
            case Finish():
                reason = step.reason
            case Usage():
                usage = step
            case Raw():
                await send(step.content)
            case HttpError(status, message, headers, body):
                text = json.dumps({"error": {"message": message}}) if body is None else body
                headers = {"Content-Type": "application/json", **headers}
                return web.Response(status=status, body=text.encode(), headers=headers)
            case StreamError():
                await send({"error": {"message": step.message}})
                return response
            case End():
                await response.prepare(http)
                if step.abruptly:
                    http.transport.close()
                return response
            case _:
                raise TypeError(f"{step!r} is not a step")
    usage = usage or Usage(10, pieces + calls)
    await send(chunk({}, reason or ("tool_calls" if calls else "stop")))
    tokens = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
    await send({"choices": [], "usage": tokens})
    await response.write_eof(b"data: [DONE]\n\n")
    return response
