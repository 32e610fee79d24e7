"""Stands between the bot and a server, fake or real, so that a test can cut or delay the connection."""

import socket
import threading
from contextlib import suppress


class Line:
    def __init__(self, port: int) -> None:
        # While it is clear, what the bot sends is held back.
        self.flowing = threading.Event()
        self.flowing.set()
        # The next request that holds these bytes reaches the server, and its answer is lost.
        self.lose_answer_to: bytes | None = None
        self._doomed: socket.socket | None = None
        self._sockets: set[socket.socket] = set()
        listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = listener.getsockname()[1]
        threading.Thread(target=self._accept, args=(listener, port), daemon=True).start()

    def drop(self) -> None:
        self._cut(*self._sockets.copy())

    def _accept(self, listener: socket.socket, port: int) -> None:
        while True:
            bot, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            self._sockets |= {bot, server}
            for source, sink in ((bot, server), (server, bot)):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pump, args=(source, sink, source is bot), daemon=True).start()

    def _pump(self, source: socket.socket, sink: socket.socket, is_from_bot: bool) -> None:
        with suppress(OSError):
            while (data := source.recv(65536)) and source is not self._doomed:
                if is_from_bot:
                    self.flowing.wait()
                    if self.lose_answer_to and self.lose_answer_to in data:
                        self.lose_answer_to, self._doomed = None, sink
                sink.sendall(data)
        self._cut(source, sink)

    def _cut(self, *sockets: socket.socket) -> None:
        for end in sockets:
            self._sockets.discard(end)
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
