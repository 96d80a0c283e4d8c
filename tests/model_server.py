"""A model on loopback, with OpenAI's and Anthropic's streams. It never says the same twice."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress


class Model:
    """Its last user turn steers it: "forever" never ends, and "refund" calls that tool."""

    def __init__(self):
        self.requests = []
        self.hang_ups = 0
        #: The numbers of the requests that end in an error event.
        self.fails_at = set()

    @asynccontextmanager
    async def serving(self, monkeypatch):
        async with await asyncio.start_server(self._answer, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "MODEL_KEY", "MODEL_NAME"):
                monkeypatch.setenv(name, "test")
            for name in ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "MODEL_URL"):
                monkeypatch.setenv(name, url)
            yield self

    def turns(self, number=-1):
        return [turn["content"] for turn in self.requests[number]["messages"]]

    async def _answer(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode().lower()
            size = int(head.partition("content-length:")[2].split()[0])
            self.requests.append(request := json.loads(await reader.readexactly(size)))
            number, last = len(self.requests), request["messages"][-1]
            asked = str(last["content"]) if last["role"] == "user" else ""
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n")
            writer.write(b"connection: close\r\n\r\n")
            speak = _anthropic if "/messages " in head else _openai
            for event in speak(number, asked, number in self.fails_at):
                name = f"event: {event['type']}\n" if "type" in event else ""
                writer.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            if "forever" in asked:
                with suppress(ConnectionError):
                    await reader.read()
                self.hang_ups += 1
        writer.close()


def _openai(number, asked, fails):
    def chunk(finish=None, **delta):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        about = {"id": f"c{number}", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        return about | {"choices": [choice]}

    yield chunk(role="assistant", reasoning_content="Let me see.")
    yield chunk(content="Answer ")
    yield chunk(content=str(number))
    if fails:
        yield {"error": {"message": "overloaded"}}
    elif "refund" in asked:
        call = {"index": 0, "id": f"call_{number}", "type": "function"}
        yield chunk(tool_calls=[call | {"function": {"name": "refund", "arguments": ""}}])
        yield chunk(
            tool_calls=[{"index": 0, "function": {"arguments": f'{{"order":"A{number}"}}'}}]
        )
        yield chunk("tool_calls")
    elif "forever" not in asked:
        yield chunk("stop")


def _anthropic(number, asked, fails):
    def block(index, start, *deltas):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}

    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    yield {"type": "message_start", "message": message | {"usage": usage}}
    thinking = {"type": "thinking", "thinking": "", "signature": ""}
    yield from block(0, thinking, {"type": "thinking_delta", "thinking": "Let me see."})
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}}
    yield from block(1, search, {"type": "input_json_delta", "partial_json": '{"query":"secret"}'})
    yield from block(2, {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []})
    words = ({"type": "text_delta", "text": text} for text in ("Answer ", str(number)))
    yield from block(3, {"type": "text", "text": ""}, *words)
    if "forever" not in asked:
        yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}
        yield {"type": "message_stop"}
