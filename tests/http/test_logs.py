import base64
import gzip
import json

import pytest
import yaml

from nextstate import World, read_logs
from nextstate.core.errors import InputError
from nextstate.http.inference import hosts_left_out
from nextstate.traces.logs import Logs
from nextstate.traces.personal import Anonymizer
from tests.http.traffic import entry, replies, write_har

KEY = "k3y+0f/th3=us3r"
FORM = "application/x-www-form-urlencoded"


@pytest.fixture
def har(tmp_path):
    def read(*entries, **options):
        (run,) = Logs([write_har(tmp_path / "log.har", *entries)], **options)
        return run

    return read


def names(run):
    return [turn.action.name for turn in run.turns]


def test_what_a_browser_loads_to_show_a_page_is_left_out(har):
    png = {"mimeType": "image/png", "encoding": "base64"}
    run = har(
        entry("GET /", "<p>", content={"mimeType": "text/html"}, _resourceType="document"),
        entry("GET /app.js", "1", content={"mimeType": "text/javascript"}),
        entry("GET /app.js.map"),
        entry("GET /avatar", "//4=", content=png, sent={"Sec-Fetch-Dest": "image"}),
        entry("GET data:image/png;base64,AA//", content=png) | {"request": {"method": "GET", "url": "data:,"}},
        entry("OPTIONS /orders", "", 204, sent={"Access-Control-Request-Method": "POST"}),
        entry("GET /orders", _fromCache="disk"),
        entry("GET /packages/next.js", {"id": 1}),
        entry("GET /orders/1/label", "//4=", content=png, _resourceType="fetch"),
    )
    assert names(run) == ["GET /packages/next.js", "GET /orders/1/label"]
    assert replies(run)[1] == {"status": 200, "headers": {"Content-Type": "image/png"}, "body_base64": "//4="}
    assert not run.unpaired


def test_a_log_of_pages_alone_says_so(har):
    with pytest.raises(InputError, match="no call of an API"):
        har(entry("GET /", "<p>", content={"mimeType": "text/html"}))


def test_entries_are_read_in_the_order_in_which_they_started(har):
    run = har(
        entry("GET /b", startedDateTime="2026-01-01T10:00:02Z"), entry("GET /a", startedDateTime="2026-01-01T10:00:01Z")
    )
    assert names(run) == ["GET /a", "GET /b"]


def test_not_modified_stands_for_the_cached_reply(har):
    run = har(
        entry("GET /orders", [1], received={"ETag": '"a"', "X-Total-Count": "1"}),
        entry("GET /orders", "", 304, received={"ETag": '"a"'}),
        entry("GET /users", "", 304, received={"ETag": '"b"'}),
        entry("GET /orders", [1], received={"X-Total-Count": "1", "Content-Length": "0"}),  # As Playwright has it.
    )
    assert replies(run) == [{"status": 200, "headers": {"X-Total-Count": 1}, "body": [1]}] * 3
    assert "entry 3" in run.unpaired[0]


def test_a_redirect_does_not_get_the_body_that_firefox_gives_it(har):
    run = har(entry("GET /old", {"id": 1}, 302, received={"Location": "https://shop.test/new", "Content-Length": "0"}))
    assert replies(run) == [{"status": 302, "headers": {"Location": "https://api.example/new"}}]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ({"text": "", "size": 30}, "lacks its response's body"),
        ({"text": "", "size": -1}, "lacks its response's body"),
        ({"text": '{"items": [1, 2', "size": 2_000_000}, "cut its response's body short"),
    ],
)
def test_a_body_that_the_log_lacks_is_not_taken_for_an_empty_one(har, content, reason):
    run = har(entry("GET /orders", content=content), entry("GET /users"))
    assert names(run) == ["GET /users"]
    assert reason in run.unpaired[0]


@pytest.mark.parametrize(
    "write", [entry("POST /orders", "", 0), entry("POST /orders", sent={"Content-Length": "12"})], ids=["lost", "empty"]
)
def test_reads_after_a_write_that_is_left_out_do_not_pass_for_the_start(har, write):
    run = har(entry("POST https://ads.test/hit", "", 0), entry("GET /orders", []), write, entry("GET /orders", [1]))
    assert replies(run) == [{"status": 200, "body": []}]
    assert len(run.unpaired) == 3


def test_bodies_of_requests(har):
    multipart = (
        '--b\r\nContent-Disposition: form-data; name="note"\r\n\r\nçà\r\n'
        '--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\nhi\r\n--b--\r\n'
    )
    run = har(
        entry("POST /a", posted={"mimeType": FORM, "text": "tag=a+b&tag=c%26d"}),
        entry("POST /a", posted={"mimeType": FORM, "params": [{"name": "tag", "value": "a&b"}]}),
        entry("POST /a", posted={"mimeType": FORM, "text": '{"tag": "a=b"}'}),
        entry("POST /a", posted={"mimeType": "multipart/form-data; boundary=b", "text": multipart}),
    )
    assert [{key: part for key, part in turn.action.arguments.items() if key != "host"} for turn in run.turns] == [
        {"form": {"tag": ["a b", "c&d"]}},
        {"form": {"tag": ["a&b"]}},
        {"body": {"tag": "a=b"}},
        {"multipart": {"note": ["çà"], "file": [{"filename": "a.txt", "text": "hi"}]}},
    ]


@pytest.mark.parametrize(
    ("url", "headers"),
    [
        ("/me", {"Authorization": f"Bearer {KEY}"}),
        ("/me", {"Authorization": f"Basic {base64.b64encode(f'{KEY}:'.encode()).decode()}"}),
        ("/me", {"Authorization": f"Basic {base64.b64encode(f'ada:{KEY}'.encode()).decode()}"}),
        ("/me", {"X-Api-Key": KEY}),
        ("/me", {"Cookie": f"theme=dark; sid={KEY}"}),
        ("/me?api_key=k3y%2B0f%2Fth3%3Dus3r", {}),
        ("/me?x-api-key=k3y%2B0f%2Fth3%3Dus3r", {}),
    ],
)
def test_a_credential_is_stored_nowhere_even_when_secrets_are_kept(har, url, headers):
    echo = {"given": KEY, "link": "https://shop.test/me?as=k3y%2B0f%2Fth3%3Dus3r"}
    run = har(
        entry("POST /login", {"issued": KEY}),
        entry(f"POST {url}", echo, sent=headers, posted={"text": json.dumps({"mine": KEY})}),
        keep_secrets=True,
    )
    assert "k3y" not in repr(run)
    assert replies(run)[0]["body"] == {"issued": "REDACTED"}


def test_keys_in_links_are_not_stored(har):
    body = '{"download": "https://cdn.test/a?size=2\\u0026sig=abc", "next": "https:\\/\\/shop.test\\/a?page_token=t1"}'
    link = '<https://shop.test/b?access_token=abc&page=2>; rel="next"'
    (reply,) = replies(har(entry("GET /a", body, received={"Link": link, "Set-Cookie": "a=abc"}), keep_secrets=True))
    assert reply == {
        "status": 200,
        "headers": {"Link": '<https://api.example/b?access_token=REDACTED&page=2>; rel="next"'},
        "body": {"download": "https://cdn.test/a?size=2&sig=REDACTED", "next": "https://api.example/a?page_token=t1"},
    }


def test_ids_in_cookies_and_headers_stay_in_replies(har):
    body = {"org": "0b9d1c1e-52a1-4c53-9a77-3f1c2d4e5f60", "user": "user_12345", "count": 12345678, "by": "a.lovelace"}
    headers = {"Cookie": f"org={body['org']}; user=user_12345; sid=12345678", "X-Author": "a.lovelace"}
    assert replies(har(entry("GET /me", body, sent=headers)))[0]["body"] == body


def test_a_password_in_a_form_is_scrubbed(har):
    assert "hunter2" not in repr(har(entry("POST /login", posted={"mimeType": FORM, "text": "password=hunter2x9"})))


def test_anonymizing_reaches_into_paths(har):
    run = har(entry("GET /users/ada.king%40gmail.com", {"email": "ada.king@gmail.com"}), anonymizer=Anonymizer(()))
    assert "ada.king" not in repr(run)
    assert names(run) == [f"GET /users/{replies(run)[0]['body']['email'].replace('@', '%40')}"]


def test_a_world_takes_one_host_and_counts_the_others(har):
    run = har(
        entry("GET http://localhost:8000/orders/1"),
        entry("GET http://localhost:8000/orders/2"),
        entry("GET http://localhost:3000/config"),
        *[entry("POST https://ads.test/hit", "", 204)] * 3,
    )
    world = World.build([run])
    assert [tool.name for tool in world.tools] == ["get_order"]
    assert hosts_left_out([run], world.api) == {"ads.test": 3, "localhost:3000": 1}


@pytest.mark.parametrize(
    ("dump", "response"),
    [
        (yaml.dump, {"status": {"code": 200}, "body": {"string": gzip.compress('{"name":"é"}'.encode())}}),
        (yaml.dump, {"status_code": 200, "content": '{"name":"é"}'}),
        (json.dumps, {"status": {"code": 200}, "body": {"string": '{"name":"é"}'}}),
    ],
    ids=["binary gzip", "httpx", "json"],
)
def test_cassettes(tmp_path, dump, response):
    request = {"method": "POST", "uri": "https://shop.test/users?token=abc", "body": '{"name": "é"}', "headers": {}}
    headers = {"Content-Type": ["application/json"], "Content-Encoding": ["gzip"]}
    cassette = {"interactions": [{"request": request, "response": response | {"headers": headers}}], "version": 1}
    (tmp_path / "cassette").write_text(dump(cassette))
    (run,) = read_logs(tmp_path / "cassette")
    assert run.turns[0].action.arguments == {"host": "shop.test", "body": {"name": "é"}}
    assert replies(run) == [{"status": 200, "body": {"name": "é"}}]
