"""A relay in front of a real object store, which records requests and can spoil some."""

import threading
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.servers.process import LOOPBACK

DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied.</Message></Error>"


class Relay(ThreadingHTTPServer):
    def __init__(self, endpoint):
        super().__init__((LOOPBACK, 0), _Handler)
        self.behind = endpoint.removeprefix("http://")
        self.endpoint = f"http://{LOOPBACK}:{self.server_port}"
        #: Each as `METHOD /path?query`.
        self.requests = []
        #: Is given each request, and says whether to deny it.
        self.denies = lambda request: False


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        request = f"{self.command} {self.path}"
        self.server.requests.append(request)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, body = 403, [("Content-Length", len(DENIED))], DENIED
        if not self.server.denies(request):
            with closing(HTTPConnection(self.server.behind, timeout=60)) as connection:
                connection.request(self.command, self.path, sent, dict(self.headers))
                answer = connection.getresponse()
                status, headers, body = answer.status, answer.getheaders(), answer.read()
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass


@contextmanager
def relaying(endpoint):
    with Relay(endpoint) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
