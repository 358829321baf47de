"""Runs background model calls only while no user is waiting for the model server."""

import contextlib
import threading
import time
from collections.abc import Callable, Hashable, Iterator

from backstory.base.errors import Cancelled
from backstory.base.home import Home
from backstory.base.model import Stop

Job = Callable[[Stop], float | None]
"""Does what is due. Gives the seconds until it wants to run again, or None to wait for the next activity."""
QUIET_SECONDS = 2.0
"""Clients follow a reply with requests for titles and tool results."""
RETRY_SECONDS = 60.0


class Idle:
    """One for all profiles, since they share the model server."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._jobs: dict[Job, tuple[Home, float | None]] = {}
        self._once: dict[Hashable, tuple[Home, Job]] = {}
        self._requests = 0
        self._quiet_from = 0.0
        self._stop = Stop()
        self._closed = False
        self._thread: threading.Thread | None = None

    def add(self, home: Home, job: Job) -> None:
        with self._changed:
            self._jobs[job] = home, 0.0
            if not self._thread:
                self._thread = threading.Thread(target=self._run, name="idle", daemon=True)
                self._thread.start()
            self._changed.notify()

    def once(self, home: Home, key: Hashable, job: Callable[[Stop], None]) -> None:
        """Run a job one time, ahead of the others. A later one under the same key takes its place."""
        with self._changed:
            self._once[key] = home, job
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._stop.request()
            self._changed.notify()
        if self._thread:
            self._thread.join()

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """Around a user's request. It cancels the call in flight."""
        with self._changed:
            self._requests += 1
            self._stop.request()
        try:
            yield
        finally:
            with self._changed:
                self._requests -= 1
                self.wake()

    def wake(self) -> None:
        """Something has happened, so every job should look again once things are quiet."""
        with self._changed:
            self._quiet_from = time.monotonic() + QUIET_SECONDS
            self._jobs = {job: (home, 0.0) for job, (home, _) in self._jobs.items()}
            self._changed.notify()

    def _next(self) -> tuple[Job, Home, Stop] | None:
        with self._changed:
            while not self._closed:
                due = {job: when for job, (_, when) in self._jobs.items() if when is not None}
                soonest = 0.0 if self._once else min(due.values(), default=None)
                if self._requests or soonest is None:
                    self._changed.wait()
                elif (wait := max(soonest, self._quiet_from) - time.monotonic()) > 0:
                    self._changed.wait(wait)
                else:
                    self._stop = Stop()
                    if self._once:
                        home, job = self._once.popitem()[1]
                    else:
                        job = min(due, key=due.__getitem__)
                        home = self._jobs[job][0]
                        self._jobs[job] = home, None
                    return job, home, self._stop
        return None

    def _run(self) -> None:
        while found := self._next():
            job, home, stop = found
            delay: float | None = RETRY_SECONDS
            with home.tolerating("Background work"), contextlib.suppress(Cancelled):
                delay = job(stop)
            with self._changed:
                if self._jobs.get(job) == (home, None) and delay is not None:
                    self._jobs[job] = home, time.monotonic() + delay
