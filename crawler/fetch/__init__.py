"""One HTTP hop, safely.

`client` spends a turn on a request. It gets the request's headers from `headers`, `cookies` and
`hooks`, hands it to a transport, and has `walls` look at the answer. `set_cookie` reads a cookie's
line, and `signing` makes Web Bot Auth's signatures.

`transport` is the contract. `network` fulfils it with one of two adapters, `direct` and `session`,
and `replay` with a WARC file. The adapters share all but the writing of a request: connections
(`adapter`, `addresses`, `tls`) and the reading of the answer (`exchange`, `http1`, `body`,
`decoding`, `failures`).
"""
