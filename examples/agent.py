"""A Faust agent that picks out the visitors who left at the checkout.

With `to = "kafka://localhost:9092/web-sessions"` under `[sink]`, run:

    faust -A examples.agent worker --without-web
"""

import os

import faust

from streamgom.faust import Session

NAME = os.environ.get("PIPELINE", "web")

app = faust.App(f"{NAME}-agent", broker=os.environ.get("BROKER", "kafka://localhost:9092"))
sessions = app.topic(f"{NAME}-sessions", value_type=Session)
abandoned = app.topic(f"{NAME}-abandoned", key_serializer="raw", compacting=True, internal=True)


@app.agent(sessions)
async def find_abandoned(stream: faust.StreamT[Session]) -> None:
    await abandoned.maybe_declare()
    async for session in stream:
        if session.exit_page == "/checkout":
            # A session can arrive twice. Under its id, the repeat replaces the first.
            await abandoned.send(key=session.id, value=session)
