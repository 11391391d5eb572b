"""A job: its settings, and how they are read from a file, flags or keywords.

`model` has the settings and `keywords` their Python names. `load` reads them, through `convert`
and `check`. `seeds` streams a seeds file, and `scope` says which URLs belong to the job.
`seed_layout` finds a seeds file's columns, `recent_links` spares the scope the links that repeat,
`folders` is the scope of a Markdown job, and `handlers_file` runs the Python file that a job names.
"""
