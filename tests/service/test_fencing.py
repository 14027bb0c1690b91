"""A member whose generation is over cannot commit, whatever has become of its group."""

from datetime import timedelta

from aiokafka.protocol.group import LeaveGroupRequest

from streamgom.config import parse_config
from streamgom.kafka.clients import open_admin
from streamgom.kafka.groups import Commit
from streamgom.kafka.topics import ensure_topic
from streamgom.service.kafka_group_client import open_group_client
from tests.servers.waiting import eventually


async def test_t13_a_stale_commit_is_refused_by_an_empty_group_and_after_rejoining(kafka, unique):
    config = parse_config({"kafka": {"brokers": kafka.brokers}})
    async with open_admin(config.kafka) as admin:
        await ensure_topic(admin, config.kafka, unique, 1)

    async with open_group_client(config, unique, unique, timedelta(seconds=0.1)) as client:
        stale = await eventually(lambda: client.assignment, "an assignment")
        assert await client.commit(stale, {0: Commit(5, "newer")})

        # To the broker, this is what a time-out comes to. The client rejoins by itself.
        leave = LeaveGroupRequest(unique, stale.membership.member)
        await client._consumer._coordinator._send_req(leave)
        assert not await client.commit(stale, {0: Commit(1, "into an empty group")})

        await eventually(lambda: client.assignment not in (None, stale), "a new assignment")
        assert not await client.commit(stale, {0: Commit(1, "after rejoining")})
        assert await client.commits([0]) == {0: Commit(5, "newer")}
