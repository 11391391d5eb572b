"""What must be found out before a request: a host's address, its rules, and if the network is up.

Each search is a task. Its host waits meanwhile, and is filed anew when the task ends.
"""

from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from crawler.errors import FetchError
from crawler.model import urls
from crawler.schedule.frontier import Frontier
from crawler.schedule.host import Host
from crawler.schedule.robots_cache import Reader, RobotsCache, Rules
from crawler.schedule.tasks import Task, Tasks
from crawler.schedule.turns import Turns
from crawler.support import clock


class Locator(Protocol):
    """What finds a host's address."""

    def known(self, host: str) -> str | None: ...

    async def look_up(self, host: str, guarded: bool = True) -> list[str]: ...


class Scouts:
    """Starts the searches that the scheduler asks for."""

    def __init__(
        self,
        frontier: Frontier,
        turns: Turns,
        robots: RobotsCache,
        addresses: Locator,
        client: Reader,
        tasks: Tasks,
    ) -> None:
        self._frontier = frontier
        self._turns = turns
        self._robots = robots
        self._addresses = addresses
        self._client = client
        self._tasks = tasks
        self._is_probing = False

    def locate(self, host: Host) -> None:
        address = self._addresses.known(host.name)
        if address:
            self._frontier.locate(host, address)
        else:
            self._search(host, self._look_up(host), host.await_address)

    def read_rules(self, host: Host, origin: str) -> None:
        self._search(host, self._robots.load(host, origin), host.await_rules)

    def read_rules_ahead(self, host: Host) -> None:
        """Look up the rules of a host that has changed hands, while it is resting anyway."""
        if host.stock.waiting and host.health.answered and not host.reading_rules:
            origin = urls.origin_of(host.stock.waiting[-1].url)
            if origin in host.health.served and not self._robots.current(origin, clock.now()):
                self.read_rules(host, origin)

    def read_terms(self, host: Host, origin: str, rules: Rules) -> None:
        self._search(host, self._robots.load_terms(host, origin, rules), host.await_terms)

    def probe_the_network(self) -> None:
        if not self._is_probing:
            self._is_probing = True
            self._tasks.start(self._ask_witnesses(), self._after_probing)

    def _search(
        self, host: Host, work: Coroutine[Any, Any, None], awaits: Callable[[Task | None], None]
    ) -> None:
        """`awaits` tells the host what it waits for, and None ends the wait."""

        def after(task: Task) -> None:
            self._tasks.watch(task)
            awaits(None)
            self._turns.review(host)

        awaits(self._tasks.start(work, after))

    async def _look_up(self, host: Host) -> None:
        try:
            found = await self._addresses.look_up(host.name, guarded=False)
        except FetchError as error:
            host.not_found(error)
        else:
            self._frontier.locate(host, min(found))

    async def _ask_witnesses(self) -> None:
        """Ask a witness, ever more slowly, until someone answers or patience runs out."""
        connectivity = self._turns.connectivity
        since = clock.now()
        failures = 0
        wait: float | None = 0.0
        while wait is not None:
            url = f"{connectivity.witness()}/robots.txt"
            try:
                await self._client.robots_hop(url, clock.now() + wait)
            except FetchError:
                connectivity.witness_failed()
            if not connectivity.is_down(clock.now()):
                return
            failures += 1
            wait = self._turns.patience.probe_after(failures, since, clock.now())

    def _after_probing(self, task: Task) -> None:
        self._tasks.watch(task)
        self._is_probing = False
        self._turns.alarm.ring()
