"""Turns: the one way to a request."""

from crawler.schedule.host import Turn
from crawler.schedule.scheduler import Scheduler as Turns

__all__ = ["Turn", "Turns"]
