"""Seeded jobs on local cores or on a Ray cluster. Results come in the jobs' order either way."""

import logging
import multiprocessing
import os
import pickle
import signal
import socket
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from tqdm import tqdm

from crl_shield.evidence.checkpoint import Checkpoint
from crl_shield.support.errors import InputError, ShieldError, require
from crl_shield.support.processes import die_with_parent

MakeWorker = Callable[[], Callable[[Any], Any]]
"""Each process calls it once, and what it returns once per job."""
RESTARTS = 5
"""How often a job is started again after its worker has died."""


class RunOptions(NamedTuple):
    workers: int | None = None
    """By default, one per core."""
    ray: str = ""
    """A Ray cluster's address, to run there."""
    progress: bool = False


@lru_cache(1)
def _worker(recipe: bytes) -> Callable[[Any], Any]:
    worker: Callable[[Any], Any] = pickle.loads(recipe)()  # from our own parent, never from a file
    return worker


def _work(recipe: bytes, job: Any) -> Any:
    return _worker(recipe)(job)


def _start() -> None:
    for number in (signal.SIGINT, signal.SIGHUP):  # these are the parent's to handle
        signal.signal(number, signal.SIG_IGN)
    die_with_parent()


class _Here:
    size = 1

    def __init__(self, make_worker: MakeWorker) -> None:
        self._work = lru_cache(1)(make_worker)

    def submit(self, job: Any) -> "Future[Any]":
        future: Future[Any] = Future()
        future.set_result(self._work()(job))
        return future

    def close(self) -> None:
        pass


class _Cores:
    def __init__(self, make_worker: MakeWorker, size: int) -> None:
        self._recipe, self.size = pickle.dumps(make_worker), size
        self._pool = self._new_pool()

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(self.size, multiprocessing.get_context("spawn"), _start)

    def submit(self, job: Any) -> "Future[Any]":
        try:
            return self._pool.submit(_work, self._recipe, job)
        except BrokenExecutor:  # one worker's death ends them all
            self._pool = self._new_pool()
            return self._pool.submit(_work, self._recipe, job)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class _Cluster:
    def __init__(self, make_worker: MakeWorker, where: RunOptions) -> None:
        require("ray", "ray")
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        import ray

        try:
            target = urlsplit("//" + where.ray.removeprefix("ray://"))
            if target.port:  # Ray itself would go on trying for many minutes
                socket.create_connection((target.hostname, target.port), 10).close()
            ray.init(where.ray, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError) as error:
            raise InputError(f"--ray: no cluster answers at {where.ray}: {error}") from error
        self.size = where.workers or max(1, int(ray.cluster_resources().get("CPU", 1)))
        self._recipe, self.close = ray.put(pickle.dumps(make_worker)), ray.shutdown
        self._task = ray.remote(max_retries=RESTARTS)(_work)

    def submit(self, job: Any) -> "Future[Any]":
        future: Future[Any] = self._task.remote(self._recipe, job).future()
        return future


class WorkerPool(AbstractContextManager["WorkerPool"]):
    """Workers for one list of jobs after another. `most` is how many could be kept busy."""

    def __init__(self, make_worker: MakeWorker, where: RunOptions, most: int) -> None:
        size = min(where.workers or len(os.sched_getaffinity(0)), most)
        self._progress = where.progress
        self._pool: _Here | _Cores | _Cluster
        if where.ray:
            self._pool = _Cluster(make_worker, where)
        else:
            self._pool = _Cores(make_worker, size) if size > 1 else _Here(make_worker)

    def __exit__(self, *_: object) -> None:
        self._pool.close()

    def run(
        self, jobs: Mapping[int, Any], label: str = "", finished: Checkpoint | None = None
    ) -> Iterator[Any]:
        """Jobs that `finished` has by their numbers are not run again. It gets the others."""
        waiting = [number for number in jobs if not (finished and number in finished)][::-1]
        running: dict[Future[Any], tuple[int, int]] = {}
        ready: dict[int, Any] = {}
        hidden, unfinished = not (self._progress and label), set(waiting)
        with tqdm(
            desc=label,
            total=len(jobs),
            initial=len(jobs) - len(waiting),
            disable=hidden,
            mininterval=1,
        ) as bar:
            for wanted in jobs:
                while wanted in unfinished:
                    while waiting and len(running) < 3 * self._pool.size - 2:
                        number = waiting.pop()
                        running[self._pool.submit(jobs[number])] = number, 0
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        number, restarts = running.pop(future)
                        if not isinstance(future.exception(), BrokenExecutor):
                            ready[number] = future.result()
                            unfinished.remove(number)
                            bar.update()
                            if finished:
                                finished.put(number, ready[number])
                        elif restarts < RESTARTS:
                            running[self._pool.submit(jobs[number])] = number, restarts + 1
                        else:
                            raise ShieldError("the workers keep dying: is there too little memory?")
                yield ready.pop(wanted) if wanted in ready or not finished else finished.get(wanted)
