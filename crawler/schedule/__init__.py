"""When a request may leave: the robots gate, the pace, and fairness between hosts.

Nothing is sent without a `Turn`, and only this package makes one. It owns all that a worker knows
about a host. It opens no socket and runs no SQL, so it can be simulated on a fake clock.

scheduler, turns, robots_cache    dispatch through the gate, a request's reports, and the rules
scouting, tasks                   finding out addresses and rules, and all that is under way
frontier, lanes, seats            which host is next, among all and at one address
host                              what one host does next, made of its `stock` of URLs, its `pace`,
                                  its `health` and its `lease`
connectivity, suspicion           a dead network, and a page that kills its process
recent, ledger                    the paces of earlier runs, and what is needed of the journal
"""
