"""`crawler keys`: make a key that signs requests, and publish the directory that sites check."""

import argparse
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from crawler.errors import JobError, needs_extra
from crawler.model import urls

if TYPE_CHECKING:
    from crawler.fetch.signing import Key

_DAY = 86400
_MOST_DAYS = 3650
_DEFAULT_KEY = "crawler.key"


def declare(parser: argparse.ArgumentParser) -> None:
    tools = parser.add_subparsers(title="tools", metavar="TOOL", required=True)

    new = tools.add_parser("new", help="make a key that only you can read")
    new.add_argument("key", nargs="?", default=_DEFAULT_KEY, metavar="KEY", help="(%(default)s)")
    new.set_defaults(command=_new)

    write = tools.add_parser("write", help="write the signed directory, for a static web host")
    write.add_argument(
        "-o", "--output", default="public", metavar="FOLDER", help="the site's root (%(default)s)"
    )
    write.add_argument(
        "--days", type=int, default=90, help="how long its signature lasts (%(default)s)"
    )
    write.set_defaults(command=_write)

    serve = tools.add_parser("serve", help="serve the signed directory, behind your web server")
    serve.add_argument("--port", type=int, default=8000, help="on 127.0.0.1 (%(default)s)")
    serve.set_defaults(command=_serve)

    for tool in (write, serve):
        tool.add_argument("site", metavar="URL", help="where the world finds it: key_directory")
        tool.add_argument(
            "keys", nargs="*", default=[_DEFAULT_KEY], metavar="KEY", help=f"({_DEFAULT_KEY})"
        )


def _new(options: argparse.Namespace) -> int:
    with needs_extra("signing", "`crawler keys`"):
        from crawler.fetch import signing
    key = signing.Key.create(options.key)
    print(f"Wrote {options.key}, which only you can read. Its id is {key.id}")
    print("Publish its public half on a site of yours, with one of:")
    for tool in ("write", "serve"):
        print(f"  crawler keys {tool} https://bot.example {options.key}")
    print("Then set agent.signing_key to the file, and agent.key_directory to that site.")
    return 0


def _write(options: argparse.Namespace) -> int:
    keys, authority = _keys_and_authority(options)
    from crawler.fetch import signing

    if not 1 <= options.days <= _MOST_DAYS:
        raise JobError(f"--days must be from 1 to {_MOST_DAYS}")
    root = Path(options.output)
    for key in options.keys:
        if Path(key).resolve().is_relative_to(root.resolve()):
            raise JobError(
                f"the private key {key} is inside the site's root, and would be published with it; "
                "move the key, or give another folder to -o"
            )
    now = int(time.time())
    expires = now + options.days * _DAY
    headers, body = signing.directory(keys, authority, now, expires)
    path = root / signing.DIRECTORY_PATH.lstrip("/")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(body)
    last_day = time.strftime("%Y-%m-%d", time.gmtime(expires))
    print(f"Wrote {path}. Serve it with these headers, good until {last_day}:", file=sys.stderr)
    for name, value in headers.items():
        print(f"{name}: {value}")
    return 0


def _serve(options: argparse.Namespace) -> int:
    keys, authority = _keys_and_authority(options)
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    from crawler.fetch import signing

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if self.path.partition("?")[0] != signing.DIRECTORY_PATH:
                self.send_error(404)
                return
            # Signed for the given site, not for the Host header, by which anybody could have
            # the keys vouch for a site of their own.
            now = int(time.time())
            headers, body = signing.directory(keys, authority, now, now + _DAY)
            self.send_response(200)
            for name, value in headers.items():
                self.send_header(name, value)
            self.send_header("Cache-Control", "max-age=3600")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        def do_HEAD(self) -> None:
            self.do_GET()

    try:
        server = ThreadingHTTPServer(("127.0.0.1", options.port), Handler)
    except (OSError, OverflowError) as error:
        raise JobError(f"cannot listen on --port {options.port}: {error}") from None
    with server:
        address = f"http://127.0.0.1:{server.server_port}{signing.DIRECTORY_PATH}"
        print(f"Serving the keys of {authority} at {address}", flush=True)
        server.serve_forever()
    return 0


def _keys_and_authority(options: argparse.Namespace) -> tuple[list["Key"], str]:
    with needs_extra("signing", "`crawler keys`"):
        from crawler.fetch import signing
    try:
        origin = signing.directory_origin(options.site)
    except ValueError as error:
        raise JobError(f"the site's address {error}") from None
    return [signing.Key.read(path) for path in options.keys], urls.authority_of(origin)
