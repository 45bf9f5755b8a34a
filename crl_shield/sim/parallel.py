"""Seeded jobs on all cores. Results come in the jobs' order, whatever the number of workers."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from tqdm import tqdm

from crl_shield.processes import die_with_parent

Job = TypeVar("Job")
Result = TypeVar("Result")

_work: Any = None


def run_jobs(
    make_worker: Callable[[], Callable[[Job], Result]],
    jobs: Sequence[Job],
    workers: int | None = None,
    label: str | None = None,
) -> Iterator[Result]:
    """Each process calls `make_worker` once, and what it returns once per job.

    With a `label`, a progress bar goes to stderr.
    """
    workers = min(workers or len(os.sched_getaffinity(0)), len(jobs))
    with tqdm(total=len(jobs), desc=label, disable=not label, mininterval=1) as bar:
        for result in _results(make_worker, jobs, workers):
            bar.update()
            yield result


def _results(make_worker: Callable[[], Any], jobs: Sequence[Any], workers: int) -> Iterator[Any]:
    if workers <= 1:
        yield from map(make_worker(), jobs)
        return
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, _start, (make_worker,))
    try:
        yield from pool.map(_run, jobs)
    finally:
        pool.shutdown(cancel_futures=True)


def _start(make_worker: Callable[[], Any]) -> None:
    global _work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    die_with_parent()
    _work = make_worker()


def _run(job: Any) -> Any:
    return _work(job)
