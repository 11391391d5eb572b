"""Reading what a site sent. Nothing here touches the network.

`page` is what a handler gets, and `reading` its half that only reads. That draws on `encodings`,
`xml` and `data` for the body, on `selectors` and `queries` for its parts, and on `links` and
`resources` for where it leads. `filling` and `forms` submit forms, `sitemaps` streams sitemaps and
feeds, and `extract` runs a job's [[extract]] tables.

`records` and `options` check what a handler emits and follows. `markdown` finds the main content.
`fingerprint` hashes what a page says, less the dates and tokens that `stamps` knows.
"""
