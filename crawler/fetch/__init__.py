"""One HTTP hop, safely.

`client` spends a turn on a request, and a transport carries it. This package owns addresses,
headers, cookies, decoding, and the decision to try again.
"""
