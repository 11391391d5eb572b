"""What sites ask of crawlers: robots.txt, directives such as `noindex`, and signals about use.

robots.txt is read as RFC 9309 defines it and, where that is silent, as Google reads it. Nothing
here does I/O, and the package is quick to import.

    lines, parser    a file as lines, and lines as groups
    policy           what the groups ask of one crawler
    paths, table, matching    which rule decides for a URL
    signals, tdm     directives, and the uses that a site grants or refuses
    reading          what a server's answer for the file means
    verdicts, lint   what `crawler robots` shows to a site's owner
"""

from crawler.robots.lines import MOST_BYTES
from crawler.robots.parser import RobotsTxt
from crawler.robots.policy import Explanation, Policy, Rule, page_usage

__all__ = ["MOST_BYTES", "Explanation", "Policy", "RobotsTxt", "Rule", "page_usage"]
