"""When a request may leave: the robots gate, the pace, and fairness between hosts.

Nothing is sent without a `Turn`, and only this package makes one. It owns all that a worker knows
about a host. It opens no socket and runs no SQL, so it can be simulated on a fake clock.
"""
