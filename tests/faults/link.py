"""A TCP proxy on loopback, so that a run can break its own connections to its own servers."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Link:
    def __init__(self, url):
        self._port = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = set()
        self.url = url.replace(f":{self._port}", f":{self._listener.getsockname()[1]}")
        self.is_down = False  # new connections are closed at once
        self.is_silent = False  # data is discarded, and connections stay open
        self.loses = lambda data, is_reply: False  # such data is discarded, and its connection cut
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        _hang_up(*self._sockets.copy())

    def lose_once(self, text, is_reply=False):
        """Cut the next connection that carries `text` in this direction, before it arrives."""
        chances = [True]
        self.loses = lambda data, reply: (
            reply == is_reply and text.encode() in data and chances and chances.pop()
        )

    def close(self):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server:
            if self.is_down or server.connect_ex(("127.0.0.1", self._port)):
                return
            self._sockets |= {client, server}
            replies = threading.Thread(target=self._copy, args=[server, client, True], daemon=True)
            replies.start()
            self._copy(client, server, False)
            replies.join()
            self._sockets -= {client, server}

    def _copy(self, source, target, is_reply):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(65536)) and not self.loses(data, is_reply):
                if not self.is_silent:
                    target.sendall(data)
        _hang_up(source, target)


def _hang_up(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
