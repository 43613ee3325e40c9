import json

import pytest

from nextstate import InputError, Scenario
from nextstate.state.collection import Collection
from nextstate.state.exports import fit_export
from tests.helpers import Session

CAMPAIGN = {"id": 7, "subject": "Crème, brûlée", "segment_id": 1, "status": "sent", "recipients": 3}
CAMPAIGN |= {"cost": 1234.5, "sent_at": None}
CSV = 'id,subject,segment_id,status,recipients,cost,sent_at\n7,"Crème, brûlée",1,sent,3,1234.5,\n'
TSV = "id\tsubject\tsegment_id\tstatus\trecipients\tcost\tsent_at\n7\tCrème, brûlée\t1\tsent\t3\t1234.5\tNULL"
EXPORTS = {
    "plain.csv": CSV.encode(),
    "excel.csv": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "unicode.txt": TSV.encode("utf-16"),
    "european.csv": "sep=;\nOur campaigns;;\n\nID;Subject;Segment ID;Status;Recipients;Cost;Sent At;\n"
    "7;Crème, brûlée;1.0;sent;3;1.234,50 €;;\n;;;;;;;\n".encode(),
    "rows.json": json.dumps([CAMPAIGN]).encode(),
    "lines.jsonl": json.dumps(CAMPAIGN).encode() + b"\n\n",
    "keyed.json": json.dumps({"7": {key: value for key, value in CAMPAIGN.items() if key != "id"}}).encode(),
    "tables.json": json.dumps({"campaigns": [CAMPAIGN], "emails": []}).encode(),
}


def session_from(world, path, data):
    path.write_bytes(data)
    return Session(world, Scenario(state_files=[path]))


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_same_records_however_it_was_saved(marketing, tmp_path, name):
    session = session_from(marketing, tmp_path / name, EXPORTS[name])
    assert session.get_campaign(campaign_id=7) == CAMPAIGN
    assert "not found" in session.get_campaign(campaign_id=1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1234.5", '"1,234"', 'campaigns.csv, line 2, column "cost": "1,234" is not a number, or could be read as two'),
        ("1234.5,", "1234.5,01/02/2026", "YYYY-MM-DD"),
        ("\n7,", "\n,", "has no value for id"),
        (",\n", ",\n7,Twin,1,sent,3,1,\n", 'line 3: repeats "7"'),
        (",\n", ",,x\n", "line 2: more cells"),
    ],
)
def test_an_export_that_cannot_be_trusted_is_refused_with_its_place(marketing, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        session_from(marketing, tmp_path / "campaigns.csv", CSV.replace(old, new).encode())


@pytest.mark.parametrize("key", [[], ["pet"]], ids=["one record", "keyed by a field that repeats"])
def test_a_table_that_shows_a_learned_collection_to_be_mistaken_is_kept_apart(key):
    learned = {"visits": Collection(key=key, fields={"id": "string", "pet": "string"})}
    export, kinds = fit_export({"visits": [{"id": "a", "pet": "Ash"}, {"id": "b", "pet": "Ash"}]}, learned)
    assert (list(export), kinds["exported_visits"].key) == (["exported_visits"], ["id"])
