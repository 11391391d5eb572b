"""The job's WARC file. Unlike the other outputs, it is the only copy of what it holds.

Captures wait in the store until the file has them, and are then dropped. `view` does that,
`parts` is the state's note of where they went, `writing` puts records into a file, and `export`
makes a copy of the whole.
"""
