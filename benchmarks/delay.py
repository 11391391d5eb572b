"""A TCP proxy on loopback that puts a distance between a worker and its database."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress


class Link:
    """`messages` counts the client's sends that follow an answer, which is its round trips."""

    def __init__(self, target: int, one_way: float) -> None:
        self.port = 0
        self.messages = 0
        self._target = target
        self._one_way = one_way

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.CancelledError), closing(writer):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
            last_speaker = [far_reader]
            with closing(far_writer):
                await asyncio.gather(
                    self._relay(reader, far_writer, last_speaker, counted=True),
                    self._relay(far_reader, writer, last_speaker, counted=False),
                )

    async def _relay(
        self,
        source: asyncio.StreamReader,
        sink: asyncio.StreamWriter,
        last_speaker: list[asyncio.StreamReader],
        counted: bool,
    ) -> None:
        """Each piece is late by the same time, so the link is long but not narrow."""
        loop = asyncio.get_running_loop()
        on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

        async def deliver() -> None:
            while True:
                due, piece = await on_the_way.get()
                await asyncio.sleep(due - loop.time())
                if not piece:
                    sink.close()
                    return
                sink.write(piece)

        delivering = asyncio.create_task(deliver())
        with suppress(OSError):
            while piece := await source.read(1 << 20):
                self.messages += counted and last_speaker[0] is not source
                last_speaker[0] = source
                on_the_way.put_nowait((loop.time() + self._one_way, piece))
        on_the_way.put_nowait((loop.time() + self._one_way, b""))
        await delivering


@contextmanager
def delayed(port: int, round_trip: float) -> Iterator[Link]:
    """A way to a port of 127.0.0.1 that adds `round_trip` seconds."""
    link = Link(port, round_trip / 2)
    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(link.serve, "127.0.0.1", 0))
    link.port = server.sockets[0].getsockname()[1]
    ended = loop.create_future()

    def run() -> None:
        loop.run_until_complete(ended)
        server.close()
        relays = asyncio.all_tasks(loop)
        for relay in relays:
            relay.cancel()
        if relays:
            loop.run_until_complete(asyncio.wait(relays))
        loop.close()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield link
    finally:
        loop.call_soon_threadsafe(ended.set_result, None)
        thread.join()
