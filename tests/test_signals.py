import pytest

from crawler.robots.signals import directives, purpose_name, refuses, usage


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (["NoIndex, noarchive"], {"noindex", "noarchive"}),
        (["none"], {"noindex", "nofollow"}),
        (["noindex nofollow"], {"noindex", "nofollow"}),
        (["otherbot: noindex, nofollow", "noarchive"], {"noarchive"}),
        (["otherbot: noindex, OURBOT: nofollow, nosnippet"], {"nofollow", "nosnippet"}),
        (["max-snippet: 20, nofollow"], {"max-snippet:20", "nofollow"}),
        (["max-image-preview:none"], {"max-image-preview:none"}),
        (["otherbot: max-snippet: 20, noindex"], set()),
        (
            ["unavailable_after: 2030-01-02T03:04:05Z, noindex"],
            {"unavailable_after:2030-01-02t03:04:05z", "noindex"},
        ),
        (
            ["ourbot: unavailable_after: Friday, 25 Jun 2030 15:00:00 GMT, nofollow"],
            {"unavailable_after:friday, 25 jun 2030 15:00:00 gmt", "nofollow"},
        ),
        (["", " , :"], set()),
    ],
)
def test_header_directives(headers, expected):
    assert directives(headers, [], ["OurBot"]) == expected


def test_meta_tags_for_all_robots_or_any_of_our_tokens():
    metas = [
        ("ROBOTS", "noarchive"),
        ("parent", "NOFOLLOW"),
        ("otherbot", "noindex"),
        ("description", "none"),
    ]
    assert directives([], metas, ["OurBot", "Parent"]) == {"noarchive", "nofollow"}


def test_usage_has_one_vocabulary_and_a_no_wins():
    from_robots = {"search": False, "ai-train": True}
    merged = usage(
        from_robots, ["search=yes, ai-input=YES", "train-ai=n;why=1, colour=n, ai-use=maybe"]
    )
    assert merged == {"search": False, "ai-train": False, "ai-input": True}
    assert from_robots == {"search": False, "ai-train": True}


@pytest.mark.parametrize(
    ("header", "refused"),
    [
        ("", []),
        ("ai-train=no", ["ai-train"]),
        ("train-ai=y, train-genai=n", ["ai-train"]),
        ("bots=n, search=y", ["ai-input", "ai-train"]),
        ("all=y, ai-use=n", ["ai-input"]),
        ("ai-output=n", ["search", "ai-input"]),
    ],
)
def test_a_purpose_falls_back_to_broader_categories(header, refused):
    said = usage({}, [header])
    assert [
        purpose for purpose in ("search", "ai-input", "ai-train") if refuses(said, purpose)
    ] == refused


def test_purpose_names():
    assert purpose_name(" Train-AI") == "ai-train"
    with pytest.raises(ValueError, match="search, ai-input, ai-train"):
        purpose_name("all")
