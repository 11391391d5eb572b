"""A job: its settings, and how they are read from a file, flags or keywords."""
