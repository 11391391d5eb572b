"""Outputs. Records live in the store, and an output is a view of them.

`writer` picks a view for each path: `file`, `table`, `pipe` or the Markdown `folder`. A view reads
a `source`, writes only what has changed since it last looked, and touches nothing that the job did
not write. `links` is the source of the tables of links and of URLs.

`downloads` and `warc` turn answers into files and into WARC records. `archive` keeps the WARC file.
"""
