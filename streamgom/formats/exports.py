"""Analytics tools' exports, known by their fields, and their usual key, time and `dedupe`."""

import csv
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from streamgom.config.input import InputSettings
from streamgom.formats.json_names import names_in
from streamgom.formats.names import ALIASES

#: The derived field that is the key, where that is the first of several that has a value.
VISITOR = "visitor"
#: Snowplow's enriched events are tab-separated, with no header.
SNOWPLOW_COLUMNS = """
    app_id platform etl_tstamp collector_tstamp dvce_created_tstamp event event_id txn_id
    name_tracker v_tracker v_collector v_etl user_id user_ipaddress user_fingerprint domain_userid
    domain_sessionidx network_userid geo_country geo_region geo_city geo_zipcode geo_latitude
    geo_longitude geo_region_name ip_isp ip_organization ip_domain ip_netspeed page_url page_title
    page_referrer page_urlscheme page_urlhost page_urlport page_urlpath page_urlquery
    page_urlfragment refr_urlscheme refr_urlhost refr_urlport refr_urlpath refr_urlquery
    refr_urlfragment refr_medium refr_source refr_term mkt_medium mkt_source mkt_term mkt_content
    mkt_campaign contexts se_category se_action se_label se_property se_value unstruct_event
    tr_orderid tr_affiliation tr_total tr_tax tr_shipping tr_city tr_state tr_country ti_orderid
    ti_sku ti_name ti_category ti_price ti_quantity pp_xoffset_min pp_xoffset_max pp_yoffset_min
    pp_yoffset_max useragent br_name br_family br_version br_type br_renderengine br_lang
    br_features_pdf br_features_flash br_features_java br_features_director br_features_quicktime
    br_features_realplayer br_features_windowsmedia br_features_gears br_features_silverlight
    br_cookies br_colordepth br_viewwidth br_viewheight os_name os_family os_manufacturer
    os_timezone dvce_type dvce_ismobile dvce_screenwidth dvce_screenheight doc_charset doc_width
    doc_height tr_currency tr_total_base tr_tax_base tr_shipping_base ti_currency ti_price_base
    base_currency geo_timezone mkt_clickid mkt_network etl_tags dvce_sent_tstamp
    refr_domain_userid refr_dvce_tstamp derived_contexts domain_sessionid derived_tstamp
    event_vendor event_name event_format event_version event_fingerprint true_tstamp
"""
_BETWEEN_OBJECTS = re.compile(r"[\s,\[]*")


@dataclass(frozen=True)
class Export:
    tool: str
    #: It has all of these, and one or more of `keys` and of `times`.
    marks: tuple[str, ...]
    #: The device comes first, so that signing in does not cut a session.
    keys: tuple[str, ...]
    #: Of these the first that the input has is used.
    times: tuple[str, ...]
    event_ids: tuple[str, ...]

    def settings(self, names: Collection[str], given: InputSettings) -> dict[str, Any]:
        """What `given` leaves open. A key of the user's own turns the tool's `dedupe` off too."""
        keys, times, event_ids = (
            [name for name in usual if name in names]
            for usual in (self.keys, self.times, self.event_ids)
        )
        settings: dict[str, Any] = {}
        if not given.key:
            settings["key"] = VISITOR if len(keys) > 1 else keys[0]
            if len(keys) > 1:
                settings["fields"] = {VISITOR: f"coalesce({', '.join(keys)})", **given.fields}
            if event_ids and not given.dedupe:
                settings["dedupe"] = event_ids[0]
        if not given.time and not (given.key and times[0] in ALIASES["time"]):
            settings["time"] = times[0]
        return settings


EXPORTS = (
    Export(
        "Segment",
        ("messageId",),
        ("anonymousId", "userId"),
        ("timestamp", "originalTimestamp"),
        ("messageId",),
    ),
    # As Segment loads it into a warehouse.
    Export(
        "Segment",
        ("received_at", "anonymous_id"),
        ("anonymous_id", "user_id"),
        ("timestamp",),
        ("id",),
    ),
    Export(
        "Snowplow",
        ("event_id", "collector_tstamp"),
        ("domain_userid", "network_userid", "user_id"),
        ("derived_tstamp", "collector_tstamp"),
        ("event_id",),
    ),
    Export(
        "Amplitude",
        ("event_type", "amplitude_id"),
        ("device_id", "user_id"),
        ("event_time",),
        ("$insert_id", "insert_id", "uuid"),
    ),
    Export(
        "Mixpanel",
        ("event",),
        ("properties.distinct_id",),
        ("properties.time",),
        ("properties.$insert_id",),
    ),
    # Its events have no id, and those of one upload share a time.
    Export("GA4", ("event_name",), ("user_pseudo_id",), ("event_timestamp",), ()),
)


def export_with(names: Collection[str]) -> Export | None:
    for export in EXPORTS:
        has_marks = all(name in names for name in export.marks)
        if has_marks and all(any(n in names for n in some) for some in (export.keys, export.times)):
            return export
    return None


def names_in_text(sample: bytes) -> tuple[set[str], dict[str, Any]]:
    """The fields of a text file, and any settings that it needs for them to be found."""
    text = sample.decode("utf-8-sig", errors="replace")
    if text.lstrip().startswith(("{", "[")):
        return {name for record in _objects(text) for name in names_in(record)}, {}
    first_line, columns = text.partition("\n")[0].rstrip("\r"), SNOWPLOW_COLUMNS.split()
    cells = first_line.split("\t")
    if len(cells) == len(columns) and re.match(r"\d{4}-", cells[columns.index("collector_tstamp")]):
        return set(columns), {"columns": ",".join(columns), "delimiter": "tab"}
    with suppress(csv.Error):
        delimiter = max(",\t;", key=first_line.count)
        return {name.strip() for name in next(csv.reader([first_line], delimiter=delimiter))}, {}
    return set(), {}


def _objects(text: str) -> Iterator[object]:
    """One a line, or in an array, or in Segment's batches. The sample may end inside the last."""
    decoder, at = json.JSONDecoder(), 0
    with suppress(ValueError, RecursionError):
        while between := _BETWEEN_OBJECTS.match(text, at):
            record, at = decoder.raw_decode(text, between.end())
            batch = record.get("batch") if isinstance(record, dict) else None
            yield from batch if isinstance(batch, list) else [record]
