"""Calls that run on other threads."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from enum import StrEnum

from explorer import limits
from explorer.runtime.variant_list import VariantList

MAX_WORKERS = 16


class Status(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Invocation(Future[VariantList]):
    """A call in progress. Unlike other futures, it can be cancelled while it runs."""

    def __init__(self, work: Callable[[], VariantList]) -> None:
        super().__init__()
        self._work: Callable[[], VariantList] | None = work
        self._variables = copy_context()  # so that the caller's deadline holds for it too
        self._stop = limits.Stop()
        self._started = False

    def query_status(self) -> Status:
        """How far it has come. This never waits."""
        if not self.done():
            return Status.RUNNING if self._started else Status.PENDING
        if self.cancelled():
            return Status.CANCELLED
        return Status.FAILED if self.exception() else Status.SUCCEEDED

    def await_ready(self, timeout: float | None = None) -> Status:
        """Wait until it is over. If it failed or was cancelled, this raises."""
        self.result(timeout)
        return Status.SUCCEEDED

    @property
    def results(self) -> VariantList:
        """The results, once they are ready."""
        return self.result()

    def running(self) -> bool:
        return self._started and not self.done()

    def cancel(self) -> bool:
        self._stop.cancel()
        return super().cancel()

    def _attempt(self) -> VariantList:
        work, self._work = self._work, None
        assert work is not None
        with limits.stoppable(stop=self._stop):
            limits.poll()
            self._started = True
            return work()

    def _run(self) -> None:
        # `Future` refuses to cancel once it is told of a start, so it is told only at the end.
        try:
            results = self._variables.run(self._attempt)
        except BaseException as error:
            if self._stop.cancelled:
                super().cancel()
            if self.set_running_or_notify_cancel():
                self.set_exception(error)
        else:
            if self.set_running_or_notify_cancel():
                self.set_result(results)


class Workers:
    """Threads that last only while there are invocations to run.

    They are daemons, unlike an executor's, so an endless loop does not keep Python from exiting.
    """

    def __init__(self) -> None:
        self._queue: deque[Invocation] = deque()
        self._count = 0
        self._lock = threading.Lock()

    def submit(self, work: Callable[[], VariantList]) -> Invocation:
        invocation = Invocation(work)
        with self._lock:
            self._queue.append(invocation)
            if self._count < MAX_WORKERS:
                threading.Thread(target=self._serve, name="explorer-invoke", daemon=True).start()
                self._count += 1
        return invocation

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._count -= 1
                    return
                invocation = self._queue.popleft()
            invocation._run()
