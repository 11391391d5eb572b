"""Fuzz the parser and the linter.

pip install atheris; python tests/fuzz_robots.py -max_total_time=60
"""

import sys

import atheris

with atheris.instrument_imports(include=["crawler"]):
    from crawler.robots import RobotsTxt
    from crawler.robots.lint import lint

# Bytes stand for whole fields, which a fuzzer would be slow to spell.
FIELDS = [
    b"User-agent",
    b"Allow",
    b"Disallow",
    b"Crawl-delay",
    b"Request-rate",
    b"Content-Usage",
    b"Sitemap",
]


def check(data: bytes) -> None:
    path, _, body = data.partition(b"\n")
    for code, field in enumerate(FIELDS, 1):
        body = body.replace(bytes([code]), b"\n" + field + b": ")
    url = "/" + path.decode(errors="surrogateescape")
    policy = RobotsTxt.parse(b"User-agent: *\n" + body).policy_for("a")
    why = policy.explain(url)
    assert why.allowed == policy.allows(url)
    assert policy.refusal(url) == (None if why.allowed else why.rule)
    assert str(why).isprintable()
    assert policy.delay >= 0
    policy.usage(url)
    for finding in lint(body):
        assert (finding.problem + finding.effect + finding.fix).isprintable()


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
