import json
import re

import pytest

from nextstate import read_logs
from nextstate.traces import lookalikes
from nextstate.traces.logs import Logs
from nextstate.traces.personal import Anonymizer
from nextstate.traces.rewrite import all_text
from tests.helpers import TRACES, cli, needs_traces, openai_log, write_jsonl

PERSON = {
    "id": "zoë_brown_4021",
    "name": "Zoë Brown",
    "email": "zoe.brown@acme-corp.com",
    "phone": 4155550134,
    "card": "4111 1111 1111 1111",
    "address": {"street": "Lindenweg 12", "zip": "80331", "city": "Munich"},
    "passport": "X1234567",
    "likes": "brown shoes",
    "dob": "1980-02-03",
}
SAID = "I'm zoë brown, call (415) 555-0134. Ship to 12 Mill Road, care of Anders Quill. Passport X1234567."


@pytest.fixture
def anonymized(tmp_path):
    record = openai_log(("get", {"id": PERSON["id"], "phone": PERSON["phone"]}, PERSON))
    record["messages"][0]["content"] = SAID
    anonymizer = Anonymizer(["passport", "shoe_size"])
    (trajectory,) = Logs([write_jsonl(tmp_path / "log", [record])], anonymizer=anonymizer)
    return trajectory, json.loads(trajectory.turns[0].observation.text), anonymizer.report()


def test_personal_data_is_replaced_the_same_way_everywhere(anonymized):
    trajectory, person, _ = anonymized
    for original in (
        "zoë",
        "zoe",
        "acme",
        "5550134",
        "555-0134",
        "4111 1111",
        "lindenweg",
        "80331",
        "mill road",
        "x1234567",
    ):
        assert original not in all_text(trajectory).casefold()
    assert trajectory.turns[0].action.arguments == {"id": person["id"], "phone": person["phone"]}
    assert person["id"] == f"{person['name'].lower().replace(' ', '_')}_4021"
    assert person["name"].lower() in trajectory.task and person["passport"] in trajectory.task
    assert str(person["phone"])[-4:] in trajectory.task


def test_look_alikes_keep_their_form_and_the_rest_is_untouched(anonymized):
    _, person, _ = anonymized
    assert re.fullmatch(r"[a-z]+\.[a-z]+@[a-z]+\.example", person["email"])
    assert re.fullmatch(r"4\d{3}( \d{4}){3}", person["card"])
    assert lookalikes.check_digit(person["card"].replace(" ", "")[:-1]) == person["card"][-1]
    assert lookalikes.check_digit("7992739871") == "3"
    assert (person["likes"], person.keys()) == ("brown shoes", PERSON.keys())


def test_the_report_says_what_may_have_been_missed(anonymized):
    *_, report = anonymized
    assert (report["fields_left"], report["fields_not_found"]) == (["city", "dob"], ["shoe_size"])
    assert report["phrases_left"] == ["Anders Quill"]


def test_the_key_changes_the_look_alikes(monkeypatch):
    before = lookalikes.word("Brown")
    monkeypatch.setenv("NEXTSTATE_SCRUB_KEY", "private")
    assert lookalikes.word("Brown") != before


@needs_traces
def test_anonymized_retail_logs_hold_no_name_or_address_and_score_as_before(tmp_path):
    def exact(world_log, test_log):
        cli("build", world_log, "-o", tmp_path / "world", "--no-validate")
        result = json.loads(cli("eval", tmp_path / "world", test_log, "--model", "none", "--json").stdout)
        return result["exact"] / result["turns"]

    originals = [TRACES / f"tau2-bench/retail-{name}.json.gz" for name in ("toolorchestra", "gpt-4.1")]
    copies = [tmp_path / "first", tmp_path / "second"]
    for original, copy in zip(originals, copies, strict=True):
        cli("import", original, "-o", copy, "--anonymize")
    before = "\n".join(turn.observation.text for trajectory in read_logs(*originals) for turn in trajectory.turns)
    after = "\n".join(map(all_text, read_logs(*copies)))
    names = set(re.findall(r'"(?:first|last)_name": ?"([^"]+)"', before))
    whole = set(re.findall(r'"(?:address1|email|user_id)": ?"([^"]+)"', before))
    assert len(names) > 40 and len(whole) > 150
    assert not names & set(re.findall(r"[^\W\d_]+", after))
    assert not [value for value in whole if value.casefold() in after.casefold()]
    assert exact(*copies) == pytest.approx(exact(*originals), abs=0.01)
