"""One run of a job in one process.

`engine` wires the parts together, and `course` takes them from the start to the summary. `journal`
gathers results for the store, and `refill` brings hosts and URLs back from it.
"""
