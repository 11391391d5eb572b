"""Which of a host's URLs are worth a request. No I/O: docs/thrift.md gives the method.

`shapes` names the pattern of a URL. `findings` says what a page brought, with the help of
`reading`. `learning` keeps the `scores` of a host's patterns, and `deciding` goes by them: fetch
now, put off, or pass over. Start there.
"""
