"""Links that are only checked, under `scope.check_external`.

A worker offers a check for every link that leaves its page's host. Only the store knows which hosts
are the job's, so here a check is kept from standing in for a page.
"""

from collections.abc import Sequence

from crawler.job.scope import Scope
from crawler.model.fate import Fate
from crawler.model.queued import Link
from crawler.model.request import read_request
from crawler.store.database import Database
from crawler.store.queue import Queue


def only_abroad(queue: Queue, scope: Scope, links: list[Link]) -> list[Link]:
    """The links, less the checks of the job's own hosts. A redirect back there is a plain link."""
    requests = {stored: read_request(stored) for stored in {link.request for link in links}}
    checked = [link.host for link in links if requests[link.request].kind == "check"]
    own = _own(queue, scope, checked)
    kept = []
    for link in links:
        request = requests[link.request]
        if request.kind != "check" or link.host not in own:
            kept.append(link)
        elif request.chain:
            kept.append(scope.admit(link.url, link.depth, link.parent))
    return kept


def adopt(db: Database, queue: Queue, scope: Scope) -> bool:
    """Queue as pages the checked URLs of hosts that have joined the scope. Says if it did."""
    among = "FROM tallies WHERE fate = ? AND n > 0"
    if not db.execute(f"SELECT 1 {among} AND host = ''", Fate.CHECKED):
        return False
    hosts = db.execute(f"SELECT DISTINCT host {among} AND host <> ''", Fate.CHECKED)
    own = _own(queue, scope, [host for (host,) in hosts])
    for host in sorted(own):
        sql = f"SELECT id, plan FROM urls WHERE host = ? AND fate <> 'queued'{db.for_update}"
        for url_id, stored in db.execute(sql, host):
            if read_request(stored).kind == "check":
                db.execute("UPDATE urls SET plan = NULL WHERE id = ?", url_id)
                queue.requeue("id = ?", url_id)
                queue.rejudge("id = ?", url_id)
    return bool(own)


def _own(queue: Queue, scope: Scope, hosts: Sequence[str]) -> set[str]:
    """Those of the hosts that are the job's."""
    homes = [Link(host, 0, "", 0, None, 0) for host in set(hosts) if not scope.names_host(host)]
    return set(hosts) - {name for (name,) in queue.foreign_hosts(homes)}
