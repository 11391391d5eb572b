"""Which of a host's URLs are worth a request. No I/O: docs/thrift.md gives the method.

`shapes` names the pattern of a URL. `findings` says what a page brought. `learning` keeps the
score of each pattern, and decides: fetch now, put off, or pass over.
"""
