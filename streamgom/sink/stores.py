"""The service's destinations, as a reducer sees them."""

from contextlib import ExitStack, closing

from streamgom.config.sink import SinkSettings
from streamgom.sink.base import Description, Sink
from streamgom.sink.destinations import (
    is_store,
    name_of,
    open_events_store,
    open_store,
    open_write_only,
    refuse_repeats,
)
from streamgom.sink.layout import Tuner
from streamgom.sink.metadata import Metadata
from streamgom.sink.pipelines import Claim
from streamgom.sink.routing import EVENTS, Routing


class Stores:
    """Every sink takes every row. `cost.service.ChosenStores` routes each row to one."""

    def __init__(
        self,
        settings: SinkSettings,
        description: Description,
        *,
        events: Description | None = None,
        claim: Claim | None = None,
        layout: Tuner | None = None,
    ) -> None:
        destinations = settings.to or settings.choose
        refuse_repeats([*destinations, settings.events_to])
        self.sinks: dict[str, Sink] = {}
        #: That of each store, in the config's order.
        self.metadatas: list[Metadata] = []
        with ExitStack() as stack:
            for destination in destinations:
                name = name_of(destination)
                if is_store(destination):
                    store = stack.enter_context(open_store(destination, settings))
                    sink = store.sink(description, layout, claim)
                    self.sinks[destination if name in self.sinks else name] = sink
                    self.metadatas.append(store.metadata)
                else:
                    topic = open_write_only(destination, description, settings)
                    self.sinks[destination] = stack.enter_context(closing(topic))
            #: For a reducer that has no checkpoint.
            self.first = Routing.always(*self.sinks)
            if events and settings.events_to:
                store = stack.enter_context(open_events_store(settings.events_to, settings))
                self.sinks[EVENTS] = store.sink(events, None, claim)
                self.metadatas.append(store.metadata)
            self._cleanup = stack.pop_all()

    @property
    def metadata(self) -> Metadata | None:
        """That of the first store, which its corrector has too."""
        return next(iter(self.metadatas), None)

    def restore(self, text: str) -> Routing:
        """The routing to go on with, given the one in a checkpoint."""
        Routing.from_text(text)  # refuses a newer version
        return self.first

    def review(self, routing: Routing, now: float) -> str | None:
        """The change of store to log, if one is due. `now` is in seconds, on any steady clock."""
        return None

    def close(self) -> None:
        self._cleanup.close()
