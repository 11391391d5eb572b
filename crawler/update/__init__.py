"""Which URLs an update asks for. There is no I/O here.

`policy` makes every decision, and `lastmod` reads the dates that sitemaps and feeds give. The facts
come from `store.visits` and `store.listings`, and `store.updates` queues what is chosen.
"""
