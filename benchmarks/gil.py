"""The share of a run on files that holds the GIL. More cores cannot shorten that part."""

import subprocess
from collections import Counter

from benchmarks import results
from benchmarks.data import EVENTS, read_into_page_cache, traffic
from benchmarks.files import FORMAT_NAMES, sessions_of
from benchmarks.harness import STREAMGOM, Options, say, scratch
from benchmarks.process import BenchmarkError, Command

_PY_SPY = STREAMGOM.with_name("py-spy")
_SAMPLES_A_SECOND = 100


def run(options: Options) -> None:
    events = options.events or EVENTS
    files = [traffic(suffix, events) for suffix in FORMAT_NAMES]
    if options.prepare:
        return
    rows = []
    for file in files:
        read_into_page_cache(file)
        held, busy = Counter(), Counter()
        for number in range(1, options.runs + 1):
            say(f"  {number}/{options.runs} {file.name}")
            for samples, flags in ((held, ["--gil"]), (busy, [])):
                with scratch() as folder:
                    samples += _sample(sessions_of(file, events).command(folder), flags)
        rows.append(
            {
                "Input": FORMAT_NAMES[file.suffix],
                "Holds the GIL": f"{held.total() / busy.total():.1%}",
                "The same after start-up": f"{held['work'] / busy['work']:.1%}",
                "Samples": busy.total(),
            }
        )
    results.save("gil", f"{events:,} events to sessions: the share of busy threads' time", rows)
    print(results.markdown("gil"), flush=True)


def _sample(command: Command, flags: list[str]) -> Counter[str]:
    """How often a thread was found busy: with `start-up`, or with `work`."""
    with scratch() as folder:
        record = ["record", "--format", "raw", "--rate", _SAMPLES_A_SECOND, *flags]
        words = [_PY_SPY, *record, "--output", folder / "stacks", "--", *command]
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
        # py-spy's exit status does not tell how the command ended.
        if " sessions in " not in done.stdout or not (folder / "stacks").exists():
            raise BenchmarkError(f"py-spy could not sample a run:\n{done.stdout}{done.stderr}")
        stacks = (folder / "stacks").read_text().splitlines()
    samples = Counter()
    for frames, _, count in (line.rpartition(" ") for line in stacks):
        is_work = "concurrent/futures" in frames or "threading.py" in frames or "run_job" in frames
        samples["work" if is_work and "_find_and_load" not in frames else "start-up"] += int(count)
    return samples
