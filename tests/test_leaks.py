"""Marked values are planted in logs and an export, and looked for in every file written and every request sent."""

import asyncio
import json
import subprocess

import pyarrow.parquet
import pytest

from nextstate import Action, Simulator, World, load_model
from nextstate.models import loading
from nextstate.models.chat import Completion, Request
from nextstate.models.endpoint import EndpointModel
from nextstate.models.privacy import PrivateModel
from nextstate.real import android
from nextstate.real.catalogue import why_not_a_test_target
from nextstate.traces.personal import Anonymizer
from tests.helpers import cli, write_jsonl

NAMES = [("Philippa", "Quarshie"), ("Leofric", "Danjuma"), ("Oksana", "Thornquist"), ("Baptiste", "Ekwueme")]
MEMBERS = [
    {"member_id": f"m{n}", "first_name": first, "last_name": last, "email": f"{last.lower()}@club.example"}
    for n, (first, last) in enumerate(NAMES)
]
UNSHOWN = [{"diagnosis": f"HIDDENMARK{n}", "wage": 7351900 + n, "tier": f"READMARK{n}"} for n in range(4)]
PERSONAL = [word.lower() for pair in NAMES for word in pair]
HIDDEN, READ, SECRETS = ["hiddenmark", "735190"], ["readmark"], ["secretmark"]
PROGRAM = """
from nextstate import Table, Unknown

tables = {"members": Table(key="member_id")}

def invite(state, member_id, text):
    # The wage plays no part.
    if state["members"][member_id]["tier"]:
        raise Unknown("the wording")
"""
AGENT = "def main(task, tools):\n    tools['get_member'](member_id='m1')\n"


def calls():
    for n, member in enumerate(MEMBERS):
        call = {"session_id": n, "arguments": {"member_id": member["member_id"]}}
        yield call | {"tool": "get_member", "result": member}
        reply = f"Error: {member['first_name']} has opted out" if n % 2 else "sent"
        yield call | {"tool": "invite", "arguments": call["arguments"] | {"text": f"hi {n}"}, "result": reply}
        yield call | {"tool": "get_settings", "arguments": {"n": n}, "result": {"db_password": f"SECRETMARK{n}x"}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    inputs, folder = tmp_path_factory.mktemp("inputs"), tmp_path_factory.mktemp("repository")
    (inputs / "members.json").write_text(json.dumps([a | b for a, b in zip(MEMBERS, UNSHOWN, strict=True)]))
    log = write_jsonl(inputs / "log.jsonl", calls())
    cli("build", log, "--state", inputs / "members.json", "-o", folder / "world", "--no-validate")
    (folder / "world/program.py").write_text(PROGRAM)
    (folder / "world/scenarios").mkdir()
    scenario = "task: Invite Leofric Danjuma.\nverify: {required: [{tool: invite, arguments: {text: Hi Leofric}}]}"
    (folder / "world/scenarios/invite-leofric.yaml").write_text(scenario)
    return folder


def marks_in(text, marks):
    return [mark for mark in marks if mark in text.lower()]


def text_of(*paths):
    files = [file for path in paths for file in [path, *path.rglob("*")] if file.is_file()]
    tables = [str(pyarrow.parquet.read_table(file).to_pylist()) for file in files if file.suffix == ".parquet"]
    return " ".join([*tables, *(file.read_text(errors="replace") for file in files)])


def test_git_takes_only_the_shared_copy_and_that_holds_no_mark(folder):
    shared = json.loads(cli("share", folder / "world", "-o", folder / "shared", "--json").stdout)
    assert shared["dropped_columns"] == ["members.diagnosis", "members.wage"]
    (folder / "agent.py").write_text(AGENT)
    (folder / "world/mine.txt").touch()
    cli("stress", folder / "world", "--agent", f"{folder / 'agent.py'}:main", "-o", folder / "run")
    subprocess.run("git init -q . && git add .", shell=True, cwd=folder, check=True)
    taken = subprocess.run(["git", "ls-files"], cwd=folder, capture_output=True, text=True).stdout.split()
    assert [name for name in taken if not name.startswith("shared/")] == ["agent.py", "world/mine.txt"]
    assert marks_in(" ".join(taken), PERSONAL) == []
    copy = World.load(folder / "shared")
    assert marks_in(text_of(folder / "shared"), PERSONAL + HIDDEN + SECRETS + READ) == READ
    first_name = copy.state["members"][1]["first_name"]
    assert f"Hi {first_name}" in text_of(folder / "shared/scenarios")
    assert json.loads(cli("check", folder / "shared", "--json").stdout)["wrong"] == 0
    assert not copy.has_personal_data()


def test_a_shared_world_keeps_its_sorted_replies_and_is_replaced_whole(marketing_folder, tmp_path):
    for _ in range(2):
        cli("share", marketing_folder, "-o", tmp_path / "copy", "--personal-field", "body")
    assert json.loads(cli("check", tmp_path / "copy", "--json").stdout)["exact"] > 500
    assert not list((tmp_path / "copy").glob("world.previous*"))


def test_other_spellings_of_known_values_are_replaced():
    anonymizer = Anonymizer()
    anonymizer.study_value({"first_name": "Oksana", "last_name": "Danjuma", "phone": "+1 415-555-2300"})
    text = anonymizer.apply_to_value(json.dumps(json.dumps("Hi,\nOksana. Ask oksanaDanjuma on 4155552300.")))
    assert marks_in(text, [*PERSONAL, "5552300"]) == []


def test_briefs_and_reports_hold_no_mark(folder, tmp_path):
    world = folder / "world"
    cli("author", world)
    brief = text_of(world / "AGENTS.md", world / "examples.jsonl")
    assert "diagnosis (str, values withheld)" in brief and marks_in(brief, HIDDEN + READ + SECRETS) == []
    (tmp_path / "agent.py").write_text(AGENT)
    options = ["--agent", f"{tmp_path / 'agent.py'}:main", "--fail-under", 90, "--junit", tmp_path / "junit.xml"]
    cli("stress", world, *options, "-o", tmp_path / "run", expect=1)
    assert marks_in(text_of(tmp_path / "run"), HIDDEN + READ + SECRETS) == []
    for source in (world, tmp_path / "run"):
        cli("view", source, "-o", tmp_path / "report.html")
        reports = text_of(tmp_path / "report.html", tmp_path / "junit.xml")
        assert "get_member" in reports and marks_in(reports, PERSONAL + HIDDEN + READ + SECRETS) == []
    cli("--keep-personal-data", "view", world, "-o", tmp_path / "report.html")
    assert marks_in(text_of(tmp_path / "report.html"), PERSONAL) == PERSONAL


class Echo:
    """Stands where the endpoint would. It quotes the first name and address that it was told."""

    name = "echo"

    def __init__(self, *_):
        self.sent = ""

    async def context_length(self):
        return 32_000

    def count_tokens(self, text):
        return len(text) // 3

    async def complete(self, request):
        self.sent += json.dumps([request.messages, request.schema])
        text = request.messages[-1]["content"]
        first, email = (text.rpartition(f'"{field}":"')[2].partition('"')[0] for field in ("first_name", "email"))
        reply = f"Error: {first.upper()} <{email}> has opted out"
        return Completion(json.dumps({"error": reply}) if request.schema else reply)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize(("url", "is_remote"), [("https://models.example/v1", True), ("http://127.0.0.1:1/v1", False)])
def test_a_request_holds_no_mark_and_the_agent_sees_no_difference(folder, monkeypatch, url, is_remote, plain):
    monkeypatch.setattr("nextstate.models.endpoint.EndpointModel", lambda *_: echo)
    echo = Echo()

    async def invite():
        simulator = Simulator(World.load(folder / "world"), model=load_model("echo", base_url=url), plain=plain)
        await simulator.reset()
        return await simulator.step(Action("invite", {"member_id": "m2", "text": "Dear Baptiste"}))

    reply = asyncio.run(invite())
    assert plain or reply.text == "Error: OKSANA <thornquist@club.example> has opted out"
    assert marks_in(echo.sent, HIDDEN + READ + SECRETS) == []
    assert bool(marks_in(echo.sent, PERSONAL)) != is_remote


def test_one_variable_sends_personal_data_as_it_is(monkeypatch):
    assert isinstance(loading.load_model("m", base_url="https://models.example/v1").chat, PrivateModel)
    monkeypatch.setenv("NEXTSTATE_KEEP_PERSONAL_DATA", "1")
    assert isinstance(loading.load_model("m", base_url="https://models.example/v1").chat, EndpointModel)


def test_every_value_comes_back_though_short_numbers_have_few_lookalikes():
    people = [
        {"name": f"Ann {NAMES[n % 4][1]}", "address2": f"Suite {n}", "ssn": f"219-09-00{n}"} for n in range(10, 70)
    ]
    text = json.dumps([person | {"dob": "1990-02-03", "phone": "+1 415 555 0100"} for person in people])

    class Parrot(Echo):
        async def complete(self, request):
            self.sent = request.messages[0]["content"]
            return Completion(self.sent)

    answer = asyncio.run(PrivateModel(parrot := Parrot()).complete(Request([{"role": "user", "content": text}], 99)))
    assert answer.text == text and marks_in(parrot.sent, [*PERSONAL, "219-09", "1990-02-03", "555 0100"]) == []


def test_a_named_column_may_be_shown(folder):
    world = World.load(folder / "world")
    assert world.hidden_columns(world.state) == {"members": {"diagnosis", "wage", "tier"}}
    world.spec.shown_columns = ["members.tier"]
    assert world.hidden_columns(world.state) == {"members": {"diagnosis", "wage"}}


def test_anonymized_runs_do_not_join_raw_ones_unawares(tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", calls())
    cli("import", log, "-o", tmp_path / "raw")
    assert "holds runs with personal data" in cli("import", log, "-o", tmp_path / "raw", "--anonymize", expect=2).stderr
    added = [cli("import", log, "-o", tmp_path / "safe", "--anonymize", "--json").stdout for _ in range(2)]
    assert [json.loads(result)["added"] for result in added] == [4, 0]
    cli("build", tmp_path / "safe", "-o", tmp_path / "world", "--no-validate")
    assert "/world.yaml" not in (tmp_path / "world/.gitignore").read_text().split()


@pytest.mark.parametrize(
    ("url", "is_sent"),
    [
        ("https://api.openai.com/v1", True),
        ("https://proxy.example/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.other.example/v1", False),
        ("http://127.0.0.1:8000/v1", False),
    ],
)
def test_openais_key_goes_only_to_openai(monkeypatch, url, is_sent):
    monkeypatch.delenv("NEXTSTATE_API_KEY", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "theirs")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://proxy.example/v1")

    async def key():
        return EndpointModel("m", url)._connection.client.api_key

    assert (asyncio.run(key()) == "theirs") == is_sent


def test_an_explorer_needs_the_users_word_on_a_real_target(monkeypatch):
    targets = [("web", "https://shop.example"), ("os", "browser https://shop.example"), ("web", "http://localhost:8")]
    assert [bool(why_not_a_test_target(*target)) for target in targets] == [True, True, False]
    for serial, is_refused in (("emulator-5554", False), ("R58M12ABCDE", True)):
        monkeypatch.setattr(android, "attached_serial", lambda serial=serial: serial)
        assert bool(why_not_a_test_target("android", "org.example.app")) == is_refused
