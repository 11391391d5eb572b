"""Reading what a site sent. Nothing here touches the network.

`page` is what a handler gets. It is built in three layers: `content` gives the body as text or a
tree (with `encodings`, `xml` and `data`), `leads` says where it leads (with `links` and
`resources`), and `reading` picks out its parts (with `selectors` and `queries`).

`filling` and `forms` submit forms, `sitemaps` streams sitemaps and feeds, and `extract` runs a
job's [[extract]] tables.

`records` and `options` check what a handler emits and follows. `markdown` finds the main content.
`fingerprint` hashes a page's `own_content`, less the dates and tokens that `stamps` knows.
"""
