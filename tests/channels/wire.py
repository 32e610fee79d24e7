"""What the fake services share: answers with headers, and WebSockets."""

import base64
import hashlib
import json
import ssl
import struct
import threading
from contextlib import suppress
from typing import Any

from server import Exchange, Service

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10


def respond(exchange: Exchange, status: int, body: Any = None, headers: dict[str, str] | None = None) -> None:
    """Bytes go as they are, and anything else but None as JSON."""
    data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
    kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
    fields = {"Content-Type": kind, "Content-Length": str(len(data)), **(headers or {})}
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    exchange.wfile.write(f"HTTP/1.1 {status} Status\r\n{head}\r\n".encode() + data)


class Fake(Service):
    """Subclasses answer in `serve`."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(tls)

    def handle(self, exchange: Exchange) -> None:
        self.serve(exchange)

    def serve(self, exchange: Exchange) -> None:
        raise NotImplementedError

    def complaints(self) -> list[str]:
        return self.refused


class WebSocket:
    """The server's end. Any thread may send."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._writing = exchange, threading.Lock()
        exchange.close_connection = True
        key = exchange.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        proof = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        head = f"Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: {proof}"
        exchange.wfile.write(f"HTTP/1.1 101 Switching Protocols\r\n{head}\r\n\r\n".encode())

    def send(self, message: bytes | str, opcode: int | None = None) -> None:
        """What is sent on a connection that has ended is lost, as it would be."""
        data = message.encode() if isinstance(message, str) else message
        first = 0x80 | (opcode or (TEXT if isinstance(message, str) else BINARY))
        if len(data) < 126:
            head = struct.pack("!BB", first, len(data))
        elif len(data) < 65536:
            head = struct.pack("!BBH", first, 126, len(data))
        else:
            head = struct.pack("!BBQ", first, 127, len(data))
        with self._writing, suppress(OSError, ValueError):
            self._exchange.wfile.write(head + data)

    def close(self, code: int) -> None:
        self.send(struct.pack("!H", code), CLOSE)

    def receive(self) -> bytes | None:
        """The next message, or None at the end."""
        with suppress(OSError, struct.error):
            while True:
                first, second = self._read("!BB")
                length = second & 0x7F
                length = length if length < 126 else self._read("!H" if length == 126 else "!Q")[0]
                if not second & 0x80 or first & 0x0F == CLOSE:
                    return None
                mask, masked = self._read(f"!4s{length}s")
                data = bytes(byte ^ mask[at % 4] for at, byte in enumerate(masked))
                if first & 0x0F == PING:
                    self.send(data, PONG)
                elif first & 0x0F != PONG:
                    return data
        return None

    def _read(self, form: str) -> tuple[Any, ...]:
        return struct.unpack(form, self._exchange.rfile.read(struct.calcsize(form)))
