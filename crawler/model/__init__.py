"""The values that the other packages pass around: requests, answers, queued URLs and outcomes.

They have no I/O and hold no state of a run.
"""
