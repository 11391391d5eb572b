"""The job's state. It holds facts, not policy, and runs the same SQL on SQLite and PostgreSQL.

database, sqlite, postgres, schema    the two databases, the tables and their migration
exchange, commit, loading, fleet      what a running worker repeats, and who is alive
queue, repeats, tallies, hosts        URLs with their fates, and hosts with their leases
upkeep, runs, seeding                 bringing a state to the start of a run
records, keys, history, log, feed     records, their changes, and what outputs and sinks read
queries                               what the commands ask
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
