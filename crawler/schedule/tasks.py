"""The tasks that a scheduler starts. One that fails unexpectedly ends the run."""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from typing import Any

Task = asyncio.Task[None]


class Tasks:
    """`crash` gets the first error, and `on_crash` is then called."""

    def __init__(self, on_crash: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self.crash: asyncio.Future[None] = self._loop.create_future()
        self.running: set[Task] = set()
        self._on_crash = on_crash
        # A task must not inherit the time limits of whichever handler happened to wake it.
        self._context = contextvars.copy_context()

    def start(self, work: Coroutine[Any, Any, None], after: Callable[[Task], None]) -> Task:
        """`after` is called when the task has ended, however it did. It must call `watch`."""
        task = self._loop.create_task(work, context=self._context.copy())
        self.running.add(task)
        task.add_done_callback(after)
        return task

    def watch(self, task: Task) -> None:
        """Look at a task that has ended."""
        self.running.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not self.crash.done():
            self.crash.set_exception(error)
            self.crash.exception()  # whoever waits for it raises it, so asyncio need not log it
            self._on_crash()

    def cancel_all(self) -> None:
        for task in self.running:
            task.cancel()
