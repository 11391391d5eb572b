"""Whether requests are being mocked. Asking does not import aiohttp."""

import sys


def is_mocked() -> bool:
    """Whether aioresponses has taken over ClientSession."""
    if "aioresponses" not in sys.modules:
        return False
    from aiohttp import ClientSession

    return hasattr(vars(ClientSession).get("_request"), "mock")
