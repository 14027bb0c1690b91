from streamgom.cli.options import ConfigFile, Files, RunFlags, with_groups


@with_groups
def run(
    config: ConfigFile,
    files: Files,
    options: RunFlags,
) -> None:
    """Run a config's job on files, with no broker.

    It may fill in the past of a running service's destination.

    \b
    Examples:
      streamgom run web.toml access.log.*.gz
      streamgom run web.toml access.log --to out/
    """
    from streamgom.cli.running import run_on_files
    from streamgom.config import load_config

    run_on_files(load_config(config), files, options)
