import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.errors import JobError
from crawler.job.seeds import read_seed_requests, read_seeds

BOTH = ["https://a.example/", "https://b.example/x"]


def seeds(folder, text):
    path = folder / "seeds.txt"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    complaints = []
    return list(read_seeds(path, complaints.append)), complaints


@pytest.mark.parametrize(
    "text",
    [
        "# mine, all mine\n\n a.example \nhttps://B.example/x#top  # the blog",
        "\ufeffa.example\r\nhttps://b.example/x\r\n",
        "a.example\rb.example/x\r",
        'URL\n"a.example"\n""\n"https://b.example/x"\n',
        "a.example,\nhttps://b.example/x,\n",
        "a.example,Shop\nhttps://b.example/x,Blog\n",
        "https://a.example/\t1\nhttps://b.example/x\t2\n",
        "url,rank\nhttps://a.example,1\nhttps://b.example/x,2\n",
        "\ufeffShops, 2030;;\n;;\nName;Preis;Adresse\nA;1,50;a.example\n;;\nB;2,50;https://b.example/x\n",
        "sep=;\nWho;Where\nA;a.example\nB;b.example/x\n",
        "Mail,Price,Where\nme@c.example,12.50,a.example\nyou@d.example,3.99,b.example/x\n",
        '#,Note,Link\n1,"two\nlines",a.example\n2,none\n#3,"x, y",b.example/x\n',
        "Name,URL\n#1 Plumbing,a.example\n# old,c.example\n#N/A,\u200bhttps://b.example/x\n",
        "Shop,Where\nAmazon.com,https://a.example/\nBol.com,https://b.example/x\n",
        "Logo,Website\nhttps://c.example/1.png,a.example\nhttps://c.example/2.png,b.example/x\n",
        "url,seed\nc.example,a.example\nd.example,b.example/x\n",
    ],
)
def test_layouts(tmp_path, text):
    assert seeds(tmp_path, text) == (BOTH, [])


@pytest.mark.parametrize(
    "urls",
    [
        ["https://a.example/map/1.5,2.5", "https://a.example/map/3.5,4.5"],
        ["https://a.example/p;jsessionid=1"],
        [
            "https://a.example/?ids=1,2,3",
            "https://a.example/",
            "https://a.example/?to=a,https://b.example/",
        ],
    ],
)
def test_urls_keep_their_commas_and_semicolons(tmp_path, urls):
    assert seeds(tmp_path, "\n".join(urls)) == (urls, [])
    assert seeds(tmp_path, "\n".join(["url", *urls])) == (urls, [])


def test_only_the_files_name_tells_a_bare_csv_from_urls_with_commas(tmp_path):
    path = tmp_path / "seeds.csv"
    path.write_text("https://a.example/x,Shop\nhttps://b.example/x,Blog\n")
    assert list(read_seeds(path, print)) == ["https://a.example/x", "https://b.example/x"]


def test_international_names_ports_and_addresses(tmp_path):
    found, _ = seeds(tmp_path, "Name;Wo\nA;bücher.example/ü\nB;localhost:8000\nC;192.0.2.1")
    assert found == [
        "https://xn--bcher-kva.example/%C3%BC",
        "https://localhost:8000/",
        "https://192.0.2.1/",
    ]


def test_bad_lines_are_named_and_the_rest_go_on(tmp_path):
    lines = [b"oops", b"a.example", b"https://me:se/cr@et@c.example/", b"12.50", b"caf\xe9.example"]
    found, complaints = seeds(
        tmp_path, b"\n".join([*lines, b"http://c.example/ http://d.example/", b"b.example/x"])
    )
    assert found == BOTH
    assert complaints == [
        "seeds.txt line 1: 'oops' is not a URL or a domain; write it as https://example.com/",
        "seeds.txt line 3: 'https://…@c.example/' is not a valid URL",
        "seeds.txt line 4: '12.50' is a number, not a URL",
        "seeds.txt line 5: 'caf\ufffd.example' is not UTF-8; save the file as UTF-8",
        "seeds.txt line 6: 'http://c.example/ http://d.example/' holds more than a URL; "
        "give each its own line",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no seed"),
        ("# later\nName,URL\n", "holds no seed"),
        ("a.example".encode("utf-16"), "not UTF-8"),
        (
            "old,new\nhttps://a.example/,https://b.example/\n",
            "columns 1 and 2; put the heading 'seed'",
        ),
    ],
)
def test_unusable_files_fail_before_the_first_seed(tmp_path, text, cause):
    path = tmp_path / "seeds.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(JobError, match=cause):
        next(read_seeds(path, print))


def test_an_open_quote_does_not_swallow_rows_in_silence(tmp_path):
    with pytest.raises(JobError, match="line 3 opens a quote"):
        seeds(tmp_path, 'url,note\na.example,x\nb.example,"oops\nc.example,y\n')


def test_a_missing_file(tmp_path):
    with pytest.raises(JobError, match=r"cannot read the seeds file .*none\.txt"):
        next(read_seeds(tmp_path / "none.txt", print))


def test_line_numbers_run_on_past_the_sample(tmp_path):
    found, complaints = seeds(
        tmp_path, "n,url\n" + "".join(f"{n},a.example/{n}\n" for n in range(3000)) + "0,oops"
    )
    assert found == [f"https://a.example/{n}" for n in range(3000)]
    assert complaints[0].startswith("seeds.txt line 3002: 'oops'")


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.text('ab ,;"\n1', max_size=6), st.text("ab,;=1", max_size=6)),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([1, -1]),
)
def test_what_a_spreadsheet_writes_is_read_back(tmp_path_factory, rows, delimiter, order):
    table = [("Note", "URL"), *((note, f"https://a.example/{path}") for note, path in rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(row[::order] for row in table)
    assert seeds(tmp_path_factory.mktemp("seeds"), text.getvalue()) == (
        [url for _, url in table[1:]],
        [],
    )


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("sku,url,price\n7,a.example,4.50\n", {"sku": "7", "price": "4.50"}),
        ("Shops, 2030;;\n;;\nName;Preis;Wo\n A ;1,50;a.example\n", {"Name": "A", "Preis": "1,50"}),
        ('url,note\na.example,"two\nlines"\n', {"note": "two\nlines"}),
        ("url,sku,size\na.example,7\n", {"sku": "7", "size": ""}),
        ("url,tag,tag,\na.example,x,y,\n", {"tag": "x", "column_3": "y"}),
        ("1,a.example\n", {"column_1": "1"}),
        ("a.example,\n", None),
        ("url\na.example\n", None),
    ],
)
def test_other_columns_are_the_seeds_data(tmp_path, text, data):
    path = tmp_path / "seeds.csv"
    path.write_text(text, "utf-8")
    assert [request.data for _, request in read_seed_requests(path, print)] == [data]


def test_a_cell_that_is_not_utf8_is_left_out_and_named(tmp_path):
    path = tmp_path / "seeds.csv"
    path.write_bytes(b"url,name,sku\na.example,caf\xe9,7\n")
    complaints = []
    [(_, request)] = read_seed_requests(path, complaints.append)
    assert request.data == {"sku": "7"}
    assert "line 2: the cell under 'name' is not UTF-8" in complaints[0]
