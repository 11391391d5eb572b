"""One HTTP hop, safely.

`client` spends a turn on a request. It gets the request's headers from `headers`, `cookies` and
`hooks`, hands it to a transport, and has `walls` look at the answer. `set_cookie` reads a cookie's
line, and `signing` makes Web Bot Auth's signatures.

`transport` is the contract. `network` fulfils it with one of two adapters, and `replay` with a WARC
file. `direct` is the usual adapter, and keeps idle connections in a `pool`. `session` goes through
aiohttp, for proxies and under `mocking`. The two share where and how to connect (`adapter`,
`addresses`, `tls`) and the reading of the answer (`line`, `exchange`, `http1`, `body`, `decoding`,
`failures`).
"""
