"""OAuth and ACLs on a real broker, and MSK's tokens as far as they go without AWS."""

import asyncio
import base64
import re
import sys
import time
from pathlib import Path

import pytest
from aiokafka.protocol.admin import CreateAclsRequest
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Boolean, Float64, Int16, Int32, Schema, String

from streamgom.config import parse_config
from streamgom.config.kafka import PASSWORD_VARIABLE, KafkaSettings
from streamgom.errors import ConfigError, UnavailableError
from streamgom.kafka.clients import open_admin
from streamgom.kafka.internals import client_of
from streamgom.kafka.security import security_options
from streamgom.kafka.tokens import TokenError, Tokens, sign_for_msk
from streamgom.kafka.topics import delete_below, ensure_topic, grow_topic
from streamgom.kafka.writer import MAX_VALUE_BYTES, Message, Writer
from tests.servers.commands import run_streamgom
from tests.servers.kafka import ManagedKafka
from tests.servers.oauth import TokenServer
from tests.service.deployment import Deployment, event

MANUAL = Path(__file__).parents[2] / "docs/tasks/secure-connections.md"
# The numbers of Kafka's protocol.
RESOURCES = {"topic": 2, "group": 3}
OPERATIONS = {
    "Read": 3,
    "Write": 4,
    "Create": 5,
    "Delete": 6,
    "Alter": 7,
    "Describe": 8,
    "DescribeConfigs": 10,
}
LITERAL, PREFIXED, ALLOW = 3, 4, 3


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with ManagedKafka(tmp_path_factory.mktemp("managed-kafka")) as server:
        yield server


@pytest.fixture
def tokens(monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, TokenServer.secret)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with TokenServer() as server:
        yield server


def signing_in(broker, tokens, client, **changes):
    oauth = {"sasl": "oauthbearer", "oauth_url": tokens.url, "oauth_scope": "kafka"}
    return {"brokers": broker.oauth_brokers, "username": client, **oauth, **changes}


def documented_acls(name):
    """Each as (user, kind of resource, its name, pattern, operation)."""
    head, _, *rows = re.search(r"\| Resource \|.*?\n\n", MANUAL.read_text(), re.S)[0].splitlines()
    users = head.split()[3::2]
    acls = []
    for row in filter(None, rows):
        resource, *cells = row.split("|")[1:-1]
        kind, named = resource.replace("`", "").replace("NAME", name).split()
        pattern, named = PREFIXED if named.endswith("*") else LITERAL, named.rstrip("*")
        for user, cell in zip(users, cells, strict=True):
            acls += [(user, kind, named, pattern, each) for each in re.findall(r"\w+", cell)]
    return acls


async def grant(admin, acls):
    for user, kind, name, pattern, operation in acls:
        fields = RESOURCES[kind], name, pattern, f"User:{user}", "*", OPERATIONS[operation], ALLOW
        response = await client_of(admin).send(1, CreateAclsRequest(*fields))
        assert response.creation_responses[0][0] == 0


async def seldom(settings, name):
    """What only a long ledger, or an input that gains partitions, makes the controller do."""
    async with open_admin(settings) as admin:
        await delete_below(admin, settings, f"{name}-ledger", {0: 0})
        await grow_topic(admin, settings, f"{name}-tasks", 3)


@pytest.mark.timeout(600)
def test_each_role_works_with_its_documented_acls_while_tokens_expire(
    broker, tokens, tmp_path, unique
):
    (logs := tmp_path / "logs").mkdir()
    sections = {
        "ingest": {"files": logs, "schedule": "* * * * * */2"},
        "sink": {"file_age": "1s"},
        "repair": {"within": "3d", "every": "1s"},
    }
    roles, tokens.seconds = ["consumer", "reducer", "repairer", "replayer", "controller"], 6
    with Deployment(tmp_path, unique, broker.brokers, **sections) as deployment:
        deployment.admin(lambda admin: grant(admin, documented_acls(unique)))

        def config_of(user):
            kafka = signing_in(broker, tokens, user, compression="gzip")
            return deployment.variant(user, kafka=kafka)

        for role in roles:
            deployment.serve("--role", role, config=config_of(role))
        for day in (0, 1):
            lines = [event(f"visitor-{n}", day * 86_400 + n) for n in range(50)] + [b"{}"]
            (tmp_path / "next").write_bytes(b"\n".join(lines) + b"\n")
            (tmp_path / "next").rename(logs / f"{day}.jsonl")
            deployment.until(lambda s, day=day: s.account["events"] == 50 * (day + 1), "the file")
            deployment.until(lambda _: min(tokens.granted[r] for r in roles) > 2, "new tokens")
        deployment.until(lambda _: len(deployment.sessions()) == 50, "the first day's sessions")
        status = run_streamgom("status", config_of("status"), "--check").stdout
        asyncio.run(seldom(KafkaSettings(**signing_in(broker, tokens, "controller")), unique))
        logged = "".join(worker.log for worker in deployment.workers)

    assert not re.findall(r".*(?:forbids|[Aa]uthoriz).*", logged)
    assert not re.findall(r"Principal = .* is Denied .*", broker.log)
    assert tokens.secret not in logged + status


async def test_a_refusal_names_its_cause_and_not_the_secret(broker, tokens, monkeypatch):
    async def connect(client, **changes):
        async with open_admin(KafkaSettings(**signing_in(broker, tokens, client, **changes))):
            pass

    await connect("known", oauth_extensions="logicalCluster=lkc-1")
    with pytest.raises(ConfigError, match=r"refused the token; check kafka\.oauth_scope"):
        await connect("known", oauth_scope="mail")
    monkeypatch.setenv(PASSWORD_VARIABLE, "wrong-secret")
    with pytest.raises(ConfigError, match="401 invalid_client") as refusal:
        await connect("mistaken")
    assert "wrong-secret" not in str(refusal.value)
    tokens.down = True
    with pytest.raises(UnavailableError, match="answered 503"):
        await connect("early")


async def test_a_broker_that_creates_topics_on_request_is_never_asked_to(broker, unique):
    settings = KafkaSettings(brokers=broker.brokers, timeout="2s")
    async with open_admin(settings) as admin, Writer(settings) as writer:
        with pytest.raises(UnavailableError):
            await writer.write(unique, [Message(0, b"for a topic that was deleted")])
        assert unique not in await admin.list_topics()


TEXT = String("utf-8")
ENTITY = "entity", Array(("kind", TEXT), ("name", TEXT))


class QuotaAnswer(Response):
    API_KEY, API_VERSION = 49, 0
    SCHEMA = Schema(("wait", Int32), ("entries", Array(("code", Int16), ("why", TEXT), ENTITY)))


class QuotaChange(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 49, 0, QuotaAnswer
    CHANGES = "changes", Array(("key", TEXT), ("value", Float64), ("remove", Boolean))
    SCHEMA = Schema(("entries", Array(ENTITY, CHANGES)), ("validate_only", Boolean))


class OneMessageASecond(Request[QuotaChange]):
    API_KEY = 49

    def build(self, version):
        quota = "producer_byte_rate", float(MAX_VALUE_BYTES), False
        return version([([("client-id", "streamgom")], [quota])], False)


async def test_under_a_quota_a_checkpoint_may_take_longer_than_the_deadline(broker, unique):
    settings, patient = (KafkaSettings(brokers=broker.brokers, timeout=t) for t in ("5s", "3m"))
    async with open_admin(patient) as admin, Writer(settings) as writer:
        assert (await client_of(admin).send(1, OneMessageASecond())).entries[0][0] == 0
        await ensure_topic(admin, patient, unique, 1)
        began = time.monotonic()
        offsets = await writer.write(unique, [Message(0, bytes(MAX_VALUE_BYTES))] * 10)
    assert offsets == list(range(10)) and time.monotonic() - began > 5


async def test_a_token_is_kept_while_it_is_fresh_and_while_no_other_can_be_had(monkeypatch):
    now, grants = 0, [("first", 100), ("second", 100)]
    monkeypatch.setattr("streamgom.kafka.tokens.monotonic", lambda: now)

    def grant():
        if not grants:
            raise UnavailableError("down")
        return grants.pop(0)

    tokens, seen = Tokens(grant, {}), []
    for now in (0, 79, 80, 179):  # noqa: B007
        seen.append(await tokens.token())
    assert seen == ["first", "first", "second", "second"]
    now = 180
    with pytest.raises(TokenError, match="down"):
        await tokens.token()


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"sasl": "OAUTHBEARER"}, "needs oauth_url"),
        ({"oauth_url": "https://login.example.com/"}, "need sasl"),
        ({"sasl": "OAUTHBEARER", "oauth_url": "http://login.example.com/"}, "https://"),
        ({"sasl": "OAUTHBEARER", "oauth_url": "https://me:hunter2@example.com/"}, "no user"),
    ],
)
def test_oauth_settings_that_cannot_work_or_would_leak_are_refused(section, message):
    with pytest.raises(ConfigError, match=message) as refusal:
        parse_config({"kafka": section})
    assert "hunter2" not in str(refusal.value)


async def test_msk_gets_a_signed_token_over_tls(monkeypatch):
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-a-secret")
    options = security_options(KafkaSettings(sasl="aws_msk_iam", aws_region="eu-west-1"))
    token = await options["sasl_oauth_token_provider"].token()
    url = base64.urlsafe_b64decode(token + "==").decode()
    assert (options["security_protocol"], options["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    assert re.search("Action=kafka-cluster%3AConnect.*AKIDEXAMPLE.*eu-west-1.*Signature=", url)
    assert 800 < sign_for_msk("eu-west-1")[1] <= 900


def test_a_missing_signer_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(ConfigError, match=r"streamgom\[msk\]"):
        sign_for_msk("eu-west-1")
