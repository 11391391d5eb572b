"""One HTTP hop, safely: addresses, headers, cookies and bodies. Only `fetcher` imports aiohttp."""
