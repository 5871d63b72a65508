"""Time kstat beside its peers, each in a process of its own, and print ratios and peak memory.

    python -m benchmarks speed              every job
    python -m benchmarks speed mmd hsic     the jobs whose names start so

A time is the median of up to 25 runs after a warm-up; a call that takes over three seconds is run
once. The peers are the extra `peers` and R's energy and minerva. The exit status is 1 if a target
is missed or a peer could not be run.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

from benchmarks.console import exit_status, header, row, starting_with
from benchmarks.timing import jobs
from benchmarks.timing.adaptive import ADAPTIVE_JOBS
from benchmarks.timing.columns import COLUMN_JOBS
from benchmarks.timing.jobs import InR, Job
from benchmarks.timing.processes import in_own_process, peak_megabytes
from benchmarks.timing.studies import STUDY_JOBS

JOBS = dict(jobs.JOBS)
JOBS |= {job.name: job for job in ADAPTIVE_JOBS}
JOBS |= {job.name: job for job in COLUMN_JOBS}
JOBS |= {job.name: job for job in STUDY_JOBS}

RUNS, ENOUGH_SECONDS, LONG_SECONDS = 25, 2.0, 3.0

R_HARNESS = """
{setup}
once <- function() {{ start <- Sys.time(); {call}; as.numeric(Sys.time() - start, units = "secs") }}
times <- once()
if (times < {long}) {{
  times <- once()
  while (length(times) < {runs} && sum(times) < {enough}) times <- c(times, once())
}}
peak <- grep("VmHWM", readLines("/proc/self/status"), value = TRUE)
cat(sprintf("\\n[%f, %f]\\n", median(times), as.numeric(gsub("[^0-9]", "", peak)) / 1000))
"""


def measure(name: str, who: str) -> tuple[float, float]:
    """Seconds for a call, and this process's peak memory in MB."""
    call = JOBS[name].peers.get(who, JOBS[name].kstat)()

    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    times = [once()]
    if times[0] < LONG_SECONDS:
        times = [once()]
        while len(times) < RUNS and sum(times) < ENOUGH_SECONDS:
            times.append(once())
    return statistics.median(times), peak_megabytes()


def measure_in_r(contender: InR) -> tuple[float, float]:
    script = R_HARNESS.format(
        **vars(contender), runs=RUNS, enough=ENOUGH_SECONDS, long=LONG_SECONDS
    )
    done = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=True)
    return tuple(json.loads(done.stdout.splitlines()[-1]))


def attempt(job: Job, who: str) -> tuple[float, float] | None:
    """A contender's time and memory, or None if it could not be run."""
    contender = job.peers.get(who)
    try:
        if isinstance(contender, InR):
            return measure_in_r(contender)
        return in_own_process(measure, job.name, who)
    except Exception as error:
        print(f"{job.name}, {who}: {getattr(error, 'stderr', error)}"[-300:], file=sys.stderr)
        return None


def cell(result: tuple[float, float] | None) -> str:
    return "not run" if result is None else f"{result[0]:.3g} s, {result[1]:,.0f} MB"


def meets_target(job: Job) -> bool:
    """Print the job's row, and say whether its target is met."""
    own = attempt(job, "kstat")
    peers = {who: attempt(job, who) for who in job.peers}
    complete = own is not None and None not in peers.values()
    ratio = min(seconds for seconds, _ in peers.values()) / own[0] if complete and peers else None
    others = "; ".join(f"{who} {cell(result)}" for who, result in peers.items())
    row(job.title, cell(own), others, f"{ratio:.3g}×" if ratio else "")
    return complete and (job.target is None or ratio >= job.target)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="JOB")


def run(args: argparse.Namespace) -> int:
    chosen = starting_with(args.names, JOBS)
    header("Job", "kstat", "Peers", "Times as fast", labels=3)
    return exit_status([name for name in chosen if not meets_target(JOBS[name])])
