"""What happens to one URL once it has a turn. Nothing here writes to the store or to a host.

`worker` makes one attempt and decides the URL's fate; `failures` decides what an error means for
it. `handling` turns a final answer into a verdict (`verdicts`), records (`recording`) and links
(`following`); `sitemaps` does so for a list of URLs. `thrift` passes over what brings nothing.
`fetching` serves the requests that a program waits for.
`handlers` holds the user's functions, and `calls` runs them. `logins` keeps sessions alive.
`arrival`, `bodies` and `room` bound the bytes in memory. `journal` is all that this package knows
of commits.

`archive` captures answers for the WARC file. `linking` queues requisites and checks, and fills the
table of links. `originals` tells copies from originals, `updating` keeps what sitemaps say for
later updates, and `sources` finds the files of the user's code.
"""
