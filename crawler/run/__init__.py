"""One run of a job in one process.

runner, stream, process       what stands behind `Crawler`, `crawl` and a call that is not async
engine, capacity              the parts wired together, and how much the machine can take on
course, sinks                 from the start to the summary, and feeding the user's sinks meanwhile
journal, exchanges, refill    results on their way to the store, and hosts and URLs back from it
summary, summarising, update_notes    how a job stands, and reading that from the store
"""
