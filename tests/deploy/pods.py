"""A pod as a local process: its own command, environment, mounts and probes, but no container."""

import random
import re

from tests.servers.commands import STREAMGOM
from tests.servers.process import Process, http_get


class LocalPod(Process):
    """`objects` holds the ConfigMaps and Secrets. Each pod gets a loopback address of its own."""

    def __init__(self, spec, objects, folder):
        [self.container] = spec["containers"]
        self.grace_seconds = spec["terminationGracePeriodSeconds"]
        self.ip = ".".join(map(str, [127, *random.Random().choices(range(1, 255), k=3)]))
        self._objects = {(each["kind"], each["metadata"]["name"]): each for each in objects}
        self._root = folder
        self._mount(spec["volumes"])
        environment = self._environment()
        program, *arguments = (
            re.sub(r"\$\((\w+)\)", lambda name: environment[name[1]], self._rooted(word))
            for word in self.container["command"] + self.container["args"]
        )
        scratch = folder / "tmp"  # the image's home and working folder
        super().__init__(
            [STREAMGOM.with_name(program), *arguments],
            folder / f"{folder.name}.log",
            env=environment | {"TMPDIR": str(scratch)},
            cwd=scratch,
        )

    @property
    def config(self):
        return self._root / "etc/streamgom/streamgom.toml"

    def address(self, port_name="http"):
        ports = {port["name"]: port["containerPort"] for port in self.container["ports"]}
        return f"{self.ip}:{ports[port_name]}"

    def probe(self, name):
        call = self.container[name]["httpGet"]
        return http_get(f"http://{self.address(call['port'])}{call['path']}")[0]

    def ready(self):
        return self.probe("readinessProbe") == 200

    def _mount(self, volumes):
        volumes = {volume["name"]: volume for volume in volumes}
        for mount in self.container["volumeMounts"]:
            folder = self._root / mount["mountPath"].lstrip("/")
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in self._files(volumes[mount["name"]]).items():
                (folder / name).write_text(self._rooted(text))

    def _files(self, volume):
        if "configMap" in volume:
            return self._objects["ConfigMap", volume["configMap"]["name"]]["data"]
        if "secret" in volume:
            return self._objects["Secret", volume["secret"]["secretName"]]["stringData"]
        return {}

    def _rooted(self, text):
        """The text, with each path inside a mount pointing at its local folder."""
        mounts = "|".join(re.escape(each["mountPath"]) for each in self.container["volumeMounts"])
        return re.sub(rf'(?<![^"])({mounts})/', lambda path: f"{self._root}{path[0]}", text)

    def _environment(self):
        environment = {}
        for source in self.container["envFrom"]:
            environment |= self._objects["Secret", source["secretRef"]["name"]]["stringData"]
        fields = {"status.podIP": self.ip}
        for variable in self.container["env"]:
            environment[variable["name"]] = (
                variable.get("value") or fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]
            )
        return environment
