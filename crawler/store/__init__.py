"""The job's state. It holds facts, not policy, and runs the same SQL on SQLite and PostgreSQL.

database, sqlite, postgres            the two databases
schema, format_1, on_demand           the tables and their migration
exchange, commit, loading, fleet      what a running worker repeats, and who is alive
queue, repeats, tallies, hosts        URLs with their fates, and hosts with their leases
upkeep, runs, digests                 bringing a state to the start of a run
seeding, moved_seeds                  queueing the seeds, and where they have led
records, comparing, entries, keys     records, and how a commit changes them
history, log, feed                    numbered runs, and the changes that outputs and sinks read
updates, visits, listings, trust      an update, and the facts that it goes by
thrift                                the original of each content, and the URLs left out
captures, links, external             answers for the WARC file, links, and links to other hosts
queries, troubles, traffic            what the commands and the summary ask
"""

from crawler.errors import needs_extra
from crawler.job.model import Job
from crawler.store.database import Database
from crawler.store.schema import ensure_schema
from crawler.store.sqlite import Sqlite


def open_store(job: Job, create: bool = True) -> Database:
    db: Database
    if job.on_postgres:
        with needs_extra("postgres", "A postgresql:// state"):
            from crawler.store.postgres import Postgres
        db = Postgres(job)
    else:
        db = Sqlite(job.state, create)
    try:
        ensure_schema(db, job.name, create)
    except BaseException:
        db.close()
        raise
    return db
