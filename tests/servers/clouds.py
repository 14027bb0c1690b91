"""Emulators of Azure's blob storage and of GCS: Azurite and fake-gcs-server."""

import base64
import hmac
import json
import urllib.request
from email.utils import formatdate
from urllib.parse import urlencode

from tests.servers.process import LOOPBACK, Process, free_port, http_get
from tests.servers.programs import find_program

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Azurite(Process):
    account, key = "streamgom", b"azure-secret-7d41e2"

    def __init__(self, folder):
        port, key = free_port(), base64.b64encode(self.key).decode()
        self.endpoint = f"http://{LOOPBACK}:{port}/{self.account}"
        self.environment = {
            "AZURE_STORAGE_ENDPOINT": self.endpoint,
            "AZURE_STORAGE_ACCOUNT_NAME": self.account,
            "AZURE_STORAGE_ACCOUNT_KEY": key,
        }
        command = [find_program("azurite-blob"), "--blobHost", LOOPBACK, "--blobPort", port]
        command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]
        accounts = {"AZURITE_ACCOUNTS": f"{self.account}:{key}"}
        super().__init__(command, folder / "azurite.log", env=accounts, cwd=folder)

    def ready(self):
        return http_get(self.endpoint)[0]

    def bucket(self, name):
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        signed = ["PUT", *[""] * 11, *(f"{name}:{value}" for name, value in headers.items())]
        signed += [f"/{self.account}/{self.account}/{name}", "restype:container"]
        signature = base64.b64encode(hmac.digest(self.key, "\n".join(signed).encode(), "sha256"))
        headers["Authorization"] = f"SharedKey {self.account}:{signature.decode()}"
        url = f"{self.endpoint}/{name}?restype=container"
        _OPENER.open(urllib.request.Request(url, None, headers, method="PUT"), timeout=60).close()
        return f"az://{name}"


class FakeGcs(Process):
    def __init__(self, folder):
        port = free_port()
        self.endpoint = f"http://{LOOPBACK}:{port}"
        self.environment = {"GOOGLE_BASE_URL": self.endpoint, "GOOGLE_BEARER_TOKEN": "test"}
        command = [find_program("fake-gcs-server"), "-scheme", "http", "-backend", "memory"]
        command += ["-host", LOOPBACK, "-port", port, "-public-host", f"{LOOPBACK}:{port}"]
        super().__init__(command, folder / "gcs.log", cwd=folder)

    def ready(self):
        return http_get(f"{self.endpoint}/_internal/healthcheck")[0] == 200

    def bucket(self, name):
        body, headers = json.dumps({"name": name}).encode(), {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.endpoint}/storage/v1/b", body, headers)
        _OPENER.open(request, timeout=60).close()
        return f"gs://{name}"

    def upload(self, url, data):
        """It takes uploads only through the JSON API, which the product does not use."""
        bucket, _, key = url.removeprefix("gs://").partition("/")
        query = urlencode({"uploadType": "media", "name": key})
        request = urllib.request.Request(f"{self.endpoint}/upload/storage/v1/b/{bucket}/o?{query}")
        _OPENER.open(request, data, timeout=60).close()
