"""What a job's state says to its owner: how it stands, why a URL met its fate, and the report."""
