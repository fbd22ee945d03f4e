"""A real policy server on loopback, whose every answer a test can script."""

import json
import socket
import struct
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def move(amount):
    return {"continuous": {"move": [amount]}}


def seek_goal(request, _handler):
    """Solves the toy family."""
    return {"action": move(min(request["obs"]["proprio"]["offset"][0], 0.5))}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        super().setup()
        self.server.connections += 1

    def handle(self):
        with suppress(ConnectionError):  # Workers hang up on hostile answers.
            super().handle()

    def do_GET(self):
        self.answer(None)

    def do_POST(self):
        self.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def answer(self, request):
        route = self.path.partition("?")[0].rpartition("/")[2]
        self.server.requests.append((route, request))
        self.server.last_headers, self.server.last_path = self.headers, self.path
        reply = self.server.routes[route](request, self)
        if reply is not None:
            self.send(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    def send(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def abort(self):
        """Reset the connection, as if the request had never been read."""
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
        self.rfile.close()
        self.connection.close()

    def log_message(self, *_):
        pass


class PolicyServer(ThreadingHTTPServer):
    """A route takes the request and the handler. It returns JSON or bytes, or writes its own."""

    daemon_threads = True
    block_on_close = False
    request_queue_size = 128

    def __init__(self, act=seek_goal, *, concurrency=None, host="127.0.0.1", port=0, **routes):
        super().__init__((host, port), Handler)
        health = {"status": "ok"} | ({"concurrency": concurrency} if concurrency else {})
        self.routes = {
            "health": lambda *_: health,
            "reset": lambda *_: {"status": "ok"},
            "act": act,
            **routes,
        }
        self.requests = []
        self.connections = 0
        self.url = f"http://{host}:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def received(self, route):
        return [request for name, request in self.requests if name == route]
