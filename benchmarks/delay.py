"""A TCP proxy on loopback that puts a distance between a worker and its database."""

import asyncio
import socket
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
            # asyncio leaves this off for a socket that it did not make itself.
            writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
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
    listener = socket.create_server(("127.0.0.1", 0))
    link.port = listener.getsockname()[1]
    ended = threading.Event()

    async def serve() -> None:
        with closing(await asyncio.start_server(link.serve, sock=listener)):
            await asyncio.to_thread(ended.wait)

    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    try:
        yield link
    finally:
        ended.set()
        thread.join()
