"""A long `--help` in sections, with the flags that most runs need first."""

from typing import Any

from typer.core import TyperCommand

#: A command with no more flags than this lists them together.
FEW_FLAGS = 12
#: A flag that is named nowhere goes with the last section.
SECTIONS = {
    "Common options": "to output job name key time gap amount period opening protocols timeout "
    "timezone where skip_bots skip_assets",
    "Where a result ends": "max_duration split_daily split_on_change split_before split_after "
    "close_wait datagram_timeout",
    "Networks": "by_vlan by_tunnel tunnel_depth",
    "Amounts": "debit credit side debit_sign currency decimals",
    "What results hold": "aggregate collect pauses empty_periods mark_rejected events_to "
    "events_with",
    "Derived fields": "field table geoip",
    "Reading the input": "format time_format order newest_first dedupe columns delimiter decimal "
    "encoding envelope trusted_proxies strict",
    "Privacy": "hash_keys key_secret_file",
    "Running again": "overwrite incremental repair_within",
    "Other options": "json memory threads spill",
}


class SectionedCommand(TyperCommand):
    """Typer has sections only with Rich, whose import takes longer than the rest of `--help`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments, flags = [], {}
        for parameter in self.get_params(ctx):
            if parameter.param_type_name == "argument":
                arguments.append((parameter.metavar, getattr(parameter, "help", "")))
            elif row := parameter.get_help_record(ctx):
                flags[parameter.name] = row
        sections = {"Arguments": arguments}
        for title, names in SECTIONS.items() if len(flags) > FEW_FLAGS else [("Options", "")]:
            sections[title] = [flags.pop(name) for name in names.split() if name in flags]
        sections[title] += flags.values()
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)
