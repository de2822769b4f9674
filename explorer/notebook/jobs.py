"""Work that runs beside the kernel's own thread, so that a notebook stays responsive."""

import threading
from collections.abc import Callable
from contextlib import suppress

from explorer.limits import Stop, Stopped, stoppable


class Jobs:
    """Each job has a thread of its own, so one that ignores a request to stop holds up no other."""

    def __init__(self) -> None:
        self._running: dict[threading.Thread, Stop] = {}
        self._lock = threading.Lock()

    def start(self, work: Callable[[], object], stop: Stop | None = None) -> None:
        stop = stop or Stop()

        def run() -> None:
            try:
                with suppress(Stopped), stoppable(stop=stop):
                    work()
            finally:
                with self._lock:
                    del self._running[thread]

        thread = threading.Thread(target=run, name="explorer", daemon=True)
        with self._lock:
            self._running[thread] = stop
            thread.start()

    def cancel(self) -> None:
        with self._lock:
            for stop in self._running.values():
                stop.cancel()

    def wait(self, seconds: float | None = None) -> None:
        """Wait for each job that is running now, for at most `seconds`."""
        with self._lock:
            threads = list(self._running)
        for thread in threads:
            if thread is not threading.current_thread():
                thread.join(seconds)
