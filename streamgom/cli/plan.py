import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamgom.cli.options import ConfigFile, switch, text


def plan(
    config: ConfigFile,
    samples: Annotated[
        list[str] | None,
        Argument(metavar="[SAMPLE]...", help="Input files from a busy day.", show_default=False),
    ] = None,
    rate: Annotated[
        float | None, text("N", "Plan for this many events a second at the peak.")
    ] = None,
    calibrate: Annotated[
        bool, switch("--calibrate", "Time the stores in scratch space, and keep their prices.")
    ] = False,
    overlay: Annotated[Path | None, text("FOLDER", "Write a Kustomize overlay there.")] = None,
    base: Annotated[
        str, Option(metavar="FOLDER", help="What the overlay builds on; or its URL.")
    ] = "deploy/k8s/base",
    overwrite: Annotated[bool, switch("--overwrite", "Replace an earlier overlay.")] = False,
) -> None:
    """Explain a config's choice of store and sizing.

    Values that the config sets always win over proposals.

    \b
    Examples:
      streamgom plan web.toml
      streamgom plan web.toml access.log --calibrate
      streamgom plan web.toml access.log --rate 200000 --overlay deploy/k8s/overlays/web
    """
    from rich.console import Console

    from streamgom.cli.terminal import tell
    from streamgom.config import load_config
    from streamgom.plan.planner import make_plan
    from streamgom.plan.printing import WIDTH, explain

    made = make_plan(load_config(config), samples or (), rate, calibrate)
    warnings = made.warnings
    if overlay:
        from streamgom.plan.overlay import write_overlay

        warnings += write_overlay(overlay, base, config, made, overwrite)
    print(explain(made, Console(width=None if sys.stdout.isatty() else WIDTH)), flush=True)
    for warning in warnings:
        tell(warning, "warning")
    if overlay:
        tell(f"Wrote the overlay. Apply it with: kubectl apply -k {overlay}")
