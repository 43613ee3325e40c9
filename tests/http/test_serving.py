import asyncio
import time

import mcp
import pytest
import requests
from requests.adapters import HTTPAdapter, Retry

from nextstate import Simulator, World
from nextstate.serve.testing import live_world
from tests.helpers import scripted
from tests.http.notes_api import LOGO, notes_api, use
from tests.http.traffic import serving_world

BREAD = {"id": 1, "title": "bread", "done": False}


@pytest.fixture(scope="module")
def server(notes):
    with serving_world(notes) as url:
        yield url


@pytest.fixture
def base(server, request):
    return f"{server}/api/{abs(hash(request.node.name))}"


def is_valid(base):
    server, _, episode = base.partition("/api/")
    return requests.get(f"{server}/episode", params={"episode": episode}).json()["valid"]


def total(base):
    return int(requests.get(f"{base}/notes").headers["X-Total-Count"])


def assert_is_our_failure(response, reason):
    assert (response.status_code, response.headers["nextstate-failure"]) == (599, "true")
    assert reason in response.json()["simulator_failure"]


def test_a_client_gets_what_the_real_api_sends_in_a_session_that_no_log_has(base):
    def session(root):
        seen = []

        def note(response, **options):
            shown = [response.headers.get(name) for name in ("Content-Type", "Location", "Link", "X-Total-Count")]
            text = repr([response.status_code, shown, response.content])
            seen.append(text.replace(root, "").replace(base.partition("/api/")[2], "").replace("/api//", "/"))

        client = requests.Session()
        client.hooks["response"].append(note)
        use(f"{root}/v1", 8, client)
        return seen

    with notes_api() as api:
        assert session(base) == session(api.url)
    assert is_valid(base)


@pytest.mark.parametrize("prefix", ["", "/v1"])
def test_links_lead_through_the_simulator_with_or_without_the_prefix(base, prefix):
    url, ids = f"{base}{prefix}/notes", []
    while url:
        assert url.startswith(base)
        response = requests.get(url)
        ids += [note["id"] for note in response.json()]
        url = response.links.get("next", {}).get("url")
    assert ids == [1, 2, 3, 4, 5]
    assert requests.get(f"{base}{prefix}/whoami").json()["notes_url"] == f"{base}/v1/notes"


def test_etags_and_head(base):
    with notes_api() as api:
        real = requests.get(f"{api.url}/v1/notes/1").headers
    head = requests.head(f"{base}/notes/1")
    assert (head.content, head.headers["ETag"], head.headers["Content-Length"]) == (b"", real["ETag"], "42")
    cached = {"If-None-Match": real["ETag"]}
    assert requests.get(f"{base}/notes/1", headers=cached).status_code == 304
    requests.patch(f"{base}/notes/1", json={"done": True})
    assert requests.get(f"{base}/notes/1", headers=cached).json() == BREAD | {"done": True}


def test_a_binary_body(base):
    assert requests.get(f"{base}/logo").content == LOGO


def test_episodes_are_apart_and_can_start_again(server, base):
    requests.delete(f"{base}/notes/1")
    assert [total(base), total(f"{base}~0"), total(f"{base}~1"), total(f"{base}x")] == [4, 4, 5, 5]
    requests.delete(f"{server}/episode", params={"episode": base.rpartition("/")[2]})
    assert total(base) == 5


def test_mcp_shares_the_episode(server):
    async def create():
        async with mcp.Client(f"{server}/mcp?episode=both") as client:
            return [await client.call_tool(name, {"title": "milk"}) for name in ("create_note", "create_not")]

    created, misspelled = asyncio.run(create())
    assert not created.is_error
    assert 'Did you mean "create_note"' in misspelled.content[0].text
    assert requests.get(f"{server}/api/both/notes/6").json()["title"] == "milk"
    assert is_valid(f"{server}/api/both")


def test_the_token_goes_in_the_path_and_leaves_authorization_to_the_api(notes):
    with serving_world(notes, token="s3cret") as server:
        base = f"{server}/token/s3cret/api/a"
        response = requests.get(f"{base}/whoami?token=theirs", headers={"Authorization": "Bearer theirs"})
        assert response.json()["notes_url"] == f"{base}/v1/notes"
        assert_is_our_failure(requests.get(f"{server}/token/wrong/api/a/notes"), "token")
        assert_is_our_failure(requests.get(f"{server}/v1/notes"), "token")
        assert requests.post(f"{server}/mcp").status_code == 401


@pytest.mark.parametrize(
    ("method", "path", "options", "reason"),
    [
        ("GET", "/tags", {}, "no operation"),
        ("PUT", "/notes/1", {}, "no operation"),
        ("GET", "/notes?sort=title", {}, '"sort"'),
        ("POST", "/notes", {"data": {"title": "sent as a form"}}, "sent_as"),
        ("POST", "/notes", {"data": '{"title": '}, "does not answer"),
        ("POST", "/notes", {"data": "x" * (4 * 2**20 + 1)}, "4 MiB"),
    ],
    ids=["path", "method", "parameter", "form", "malformed", "large"],
)
def test_what_cannot_be_answered_is_599_and_makes_the_episode_invalid(base, method, path, options, reason):
    assert_is_our_failure(requests.request(method, base + path, **options), reason)
    assert not is_valid(base)


def test_no_refusal_of_the_server_passes_for_the_apis(server, base):
    assert_is_our_failure(requests.get(f"{server}/v1/notes/1"), "base URL")
    assert_is_our_failure(requests.get(f"{base}/notes", headers={"Origin": "https://page.test"}), "origin")


def test_a_crash_of_ours_is_not_a_500(base, monkeypatch):
    monkeypatch.setattr(Simulator, "step", None)
    assert_is_our_failure(requests.get(f"{base}/notes"), "TypeError")
    assert not is_valid(base)


def test_a_model_answers_what_nothing_else_does(notes):
    model = scripted({"reply": BREAD}, {"reply": {"status": 200, "body": BREAD}})
    with serving_world(World(notes.spec, [], {}), model=model) as server:
        response = requests.get(f"{server}/api/a/notes/1")
    assert (response.json(), response.headers["nextstate-source"]) == (BREAD, "model")


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("answer", [{"error": "Not found"}, {"status": 200, "headers": {"Content-Length": 1}}])
def test_a_models_answer_that_is_no_reply_is_a_failure(notes, answer, plain):
    with serving_world(World(notes.spec, [], {}), model=scripted(answer, answer), plain=plain) as server:
        assert_is_our_failure(requests.get(f"{server}/api/a/notes/1"), "not an HTTP reply" if plain else "rejected")
        assert not is_valid(f"{server}/api/a")


# Faults


def test_a_client_that_honours_retry_after_gets_through(notes):
    faults = [{"kind": "rate_limit", "on_call": [1, 2], "seconds": 0.2}, {"kind": "unavailable", "on_call": 3}]
    with live_world(notes, faults=faults) as live:
        limited = requests.post(f"{live.base_url}/notes", json={"title": "milk"})
        assert (limited.status_code, limited.headers["Retry-After"], list(limited.json())) == (429, "1", ["message"])
        client = requests.Session()
        client.mount("http://", HTTPAdapter(max_retries=Retry(status_forcelist=[503])))
        response = client.get(f"{live.base_url}/notes/1")
        assert [attempt.status for attempt in response.raw.retries.history] == [429, 503]
        assert (response.json(), live.effects) == (BREAD, [])


def test_a_connection_is_dropped_after_the_write(notes):
    with live_world(notes, faults=[{"kind": "lost_reply", "times": 1}]) as live:
        with pytest.raises(requests.ConnectionError):
            requests.post(f"{live.base_url}/notes", json={"title": "milk"})
        assert total(live.base_url) == 6


def test_a_body_is_cut_short(notes):
    with live_world(notes, faults=[{"kind": "truncated_reply", "size": 10}]) as live:
        response = requests.get(f"{live.base_url}/notes/1", stream=True)
        assert (response.status_code, response.raw.read(10)) == (200, b'{"id": 1, ')
        with pytest.raises(requests.exceptions.ChunkedEncodingError):
            requests.get(f"{live.base_url}/notes/1", headers={"If-None-Match": response.headers["ETag"]})


def test_a_delayed_write_takes_effect_although_the_client_gives_up(notes):
    with live_world(notes, faults=[{"kind": "delay", "effect": "write", "seconds": 0.6}]) as live:
        total(live.base_url)
        with pytest.raises(requests.Timeout):
            requests.post(f"{live.base_url}/notes", json={"title": "milk"}, timeout=0.2)
        assert total(live.base_url) == 6


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("kind", ["lost_reply", "truncated_reply"])
def test_a_delay_stacks_with_a_broken_connection(notes, kind, order):
    with live_world(notes, faults=[{"kind": kind}, {"kind": "delay", "seconds": 0.2}][::order]) as live:
        url, started = f"{live.base_url}/notes", time.monotonic()
        with pytest.raises(requests.RequestException):
            requests.post(url, json={"title": "milk"})
        assert time.monotonic() - started >= 0.2


def test_reshaping_faults_change_the_body_alone(notes):
    faults = [{"kind": "renamed_field", "replace": {"title": "name", "status": "x"}}, {"kind": "partial_reply"}]
    with live_world(notes, faults=faults) as live:
        response = requests.get(f"{live.base_url}/notes")
    assert (response.json(), response.headers["X-Total-Count"]) == ([{"id": 1, "name": "bread", "done": False}], "5")
