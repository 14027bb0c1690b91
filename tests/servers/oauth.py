"""An OAuth server on the loopback that grants tokens for client credentials."""

import base64
import json
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote_plus

from tests.servers.process import LOOPBACK


class TokenServer(ThreadingHTTPServer):
    """Any client with the `secret` gets an unsigned JWT in its own name, for `seconds`."""

    secret = "oauth secret+7d:41"

    def __init__(self):
        super().__init__((LOOPBACK, 0), _Handler)
        self.url = f"http://{LOOPBACK}:{self.server_port}/token"
        self.seconds, self.down = 3600, False
        self.granted = Counter()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def grant(self, client, scope):
        self.granted[client] += 1
        now = time.time()
        claims = {"sub": client, "scope": scope, "iat": now - 1, "exp": now + self.seconds}
        parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
        token = "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)
        return {"access_token": token, "token_type": "Bearer", "expires_in": self.seconds}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        basic = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        client, secret = map(unquote_plus, basic.split(":"))
        if self.server.down:
            self._answer(503, {})
        elif secret != self.server.secret:
            self._answer(401, {"error": "invalid_client", "error_description": secret})
        elif form["grant_type"] != ["client_credentials"]:
            self._answer(400, {"error": "unsupported_grant_type"})
        else:
            self._answer(200, self.server.grant(client, form.get("scope", ["none"])[0]))

    def _answer(self, status, fields):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(fields).encode())

    def log_message(self, *_):
        pass
