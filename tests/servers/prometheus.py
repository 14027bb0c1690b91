"""A Prometheus server that scrapes some workers every second."""

import json
from urllib.parse import urlencode

from tests.servers.process import LOOPBACK, Process, free_port, http_get
from tests.servers.programs import find_program


class Prometheus(Process):
    def __init__(self, folder, targets, rules):
        self.address = f"{LOOPBACK}:{free_port()}"
        settings = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(rules)],
            "scrape_configs": [{"job_name": "streamgom", "static_configs": [{"targets": targets}]}],
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "prometheus.yaml").write_text(json.dumps(settings))
        command = [find_program("prometheus"), "--config.file=prometheus.yaml"]
        command += ["--storage.tsdb.path=data", f"--web.listen-address={self.address}"]
        super().__init__(command, folder / "prometheus.log", cwd=folder)

    def ready(self):
        return http_get(f"http://{self.address}/-/ready")[0] == 200

    def get(self, route, **parameters):
        status, text = http_get(f"http://{self.address}/api/v1/{route}?{urlencode(parameters)}")
        if status != 200:
            raise AssertionError(f"Prometheus refused {parameters}: {text}")
        return json.loads(text)["data"]

    def values(self, query):
        return [float(series["value"][1]) for series in self.get("query", query=query)["result"]]
