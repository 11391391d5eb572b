"""robots.txt, as RFC 9309 defines it and, where that is silent, as Google reads it. No I/O, and quick to import."""

from crawler.robots.lines import MOST_BYTES
from crawler.robots.parser import RobotsTxt
from crawler.robots.policy import Explanation, Policy, Rule

__all__ = ["MOST_BYTES", "Explanation", "Policy", "RobotsTxt", "Rule"]
