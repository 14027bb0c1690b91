"""A stand-in for Confluent's schema registry, on the loopback.

It has the part of the REST API that serializers and readers use, and checks no schema.
"""

import base64
import json
import re
import ssl
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from tests.servers.process import LOOPBACK


class RegistryServer(ThreadingHTTPServer):
    def __init__(self, login=None, certificate=None, client_certificate=None):
        super().__init__((LOOPBACK, 0), _Handler)
        self.url = f"http{'s' * bool(certificate)}://{LOOPBACK}:{self.server_port}"
        #: `user:password`, if it asks for one.
        self.login = login
        #: A status and a body with which to answer everything.
        self.failure = None
        self.schemas, self.subjects, self.asked = {}, defaultdict(list), []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate.key_and_certificate)
            if client_certificate:
                context.verify_mode = ssl.CERT_REQUIRED
                context.load_verify_locations(client_certificate.certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, subject, schema, kind="AVRO", references=()):
        """Gives its id."""
        text = schema if isinstance(schema, str) else json.dumps(schema)
        entry = {"schema": text, "references": list(references)}
        entry |= {} if kind == "AVRO" else {"schemaType": kind}
        id = next((id for id, known in self.schemas.items() if known == entry), None)
        self.schemas[id := id or len(self.schemas) + 1] = entry
        self.subjects[subject] += [id] * (id not in self.subjects[subject])
        return id

    def version(self, subject, number):
        id = self.subjects[subject][number - 1]
        return {"subject": subject, "version": number, "id": id, **self.schemas[id]}

    def answer(self, path, posted):
        if match := re.fullmatch(r"/schemas/ids/(\d+)", path):
            return self.schemas.get(int(match[1])) or 40403
        if not (match := re.fullmatch(r"/subjects/([^/]+)(/versions)?(?:/(\d+))?", path)):
            return 404
        subject = unquote(match[1])
        if posted:
            kind, references = posted.get("schemaType") or "AVRO", posted.get("references") or ()
            id = self.register(subject, posted["schema"], kind, references)
            return self.version(subject, self.subjects[subject].index(id) + 1)
        numbers = list(range(1, len(self.subjects[subject]) + 1))
        if not numbers or not match[3]:
            return numbers or 40401
        return self.version(subject, int(match[3])) if int(match[3]) in numbers else 40402


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        posted = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        server.asked += [] if posted else [path]
        if server.failure:
            self._send(*server.failure)
        elif server.login and login.decode() != server.login:
            self._send(401, json.dumps({"error_code": 401, "message": "Unauthorized"}))
        elif isinstance(answer := server.answer(path, posted and json.loads(posted)), int):
            self._send(404, json.dumps({"error_code": answer, "message": "Not found"}))
        else:
            self._send(200, json.dumps(answer))

    do_POST = do_GET

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
