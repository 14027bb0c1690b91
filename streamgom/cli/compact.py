from streamgom.cli.options import Source


def compact(source: Source) -> None:
    """Merge the small files of a folder or an Iceberg table.

    The service may go on writing to it meanwhile.

    \b
    Examples:
      streamgom compact out/
      streamgom compact iceberg:warehouse/web.sessions
      streamgom compact web.toml
    """
    from streamgom.cli.terminal import tell
    from streamgom.queries.compacting import compact_source

    for address, done in compact_source(source).items():
        tell(f"{address}: {done.files_before:,} files before, and {done.files_after:,} now")
