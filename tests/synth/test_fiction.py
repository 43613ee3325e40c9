import asyncio
import json
import random

import pytest

from benchmarks.fiction import audit
from nextstate import Scenario, SimulatorError, World
from nextstate.domains.search.actions import RESULT_STYLES, read_results
from nextstate.domains.search.corpus import Page, fact_mismatch
from nextstate.synth.fiction.authored import FictionAuthor
from nextstate.synth.fiction.database import Column, Database, FictionTable, QueryFailed
from nextstate.synth.fiction.design import Premise, read_premise
from nextstate.synth.writer import DataGenerator
from tests.helpers import Session, cli, scripted

SHIP = Page(url="u", title="Aster", facts=[("Aster", "mass", "80 tonnes"), ("Aster", "crew", "12")])
SOLVER = """
import pathlib
from nextstate import Scenario
from nextstate.agents.tables import markdown_table

def main(task, tools):
    scenarios = map(Scenario.load, pathlib.Path({folder!r}).glob("*.yaml"))
    scenario = next(one for one in scenarios if one.task == task)
    seen = " ".join(tools[call.name](**call.arguments) for call in scenario.solution).replace(",", "")
    table = scenario.verify.table
    rows = [[cell * (cell.removesuffix(".0") in seen) for cell in row] for row in table.rows]
    return markdown_table(table.columns, rows)
"""


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def worlds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worlds")
    result = json.loads(cli("invent", "Keepers and their ships", "-o", folder, "--count", 8, "--json").stdout)
    assert (result["schemas"], result["wordings"], result["questions"]) == (8, 8, 8 * 14)
    assert 8 * 300 <= result["rows"] <= 8 * 500
    return folder


def test_a_stopped_generation_resumes_to_the_same_files(worlds, tmp_path):
    header = json.loads((worlds / "run.json").read_text())
    del header["results"]
    (tmp_path / "run.json").write_text(json.dumps(header))
    (tmp_path / "episodes.jsonl").write_text(
        "".join((worlds / "episodes.jsonl").read_text().splitlines(True)[:6]) + "{"
    )
    cli("invent", "Keepers and their ships", "-o", tmp_path, "--count", 8)
    assert not (tmp_path / "0005").exists()
    assert files(tmp_path / "0007") == files(worlds / "0007")


@pytest.mark.parametrize("number", range(4))
def test_pages_agree_with_the_database_and_only_opening_them_answers(worlds, number):
    counts = asyncio.run(audit(worlds / f"000{number}"))
    assert [counts[name] for name in ("contradictions", "unstated", "unreached", "answer_differs_from_sql")] == [0] * 4
    assert counts["snippets_item_f1"] / counts["questions"] < 0.3


def test_the_style_of_results_goes_by_the_seed_or_the_scenario(worlds):
    world = World.load(worlds / "0000")
    texts = {Session(world, seed=seed).web_search(query="ship") for seed in range(30)}
    assert len(texts) == len(RESULT_STYLES) and len({tuple(read_results(text)) for text in texts}) == 1
    assert Session(world, Scenario(state={"styles": ["tagged"]})).web_search(query="ship").startswith("<result")


def test_a_page_on_demand_is_checked_against_its_facts_and_then_stays(tmp_path):
    cli("invent", "-o", tmp_path, "--rows", 20, "--on-demand")
    world = World.load(tmp_path)
    page = Page(**next(page for page in world.state["pages"] if page.get("facts")))
    right = " ".join(map(str, page.facts))
    session = Session(world, model=scripted({"reply": f"{right} It is 987654 years old."}, {"reply": right}))
    assert [session.web_extractor(url=page.url) for _ in range(2)] == [right] * 2
    with pytest.raises(SimulatorError, match="has to say"):
        Session(world, model=scripted(*[{"reply": "Nothing."}] * 2)).web_extractor(url=page.url)


def test_a_page_that_swaps_its_values_is_refused():
    assert fact_mismatch("Aster has a mass of 80 tonnes and a crew of 12.", SHIP) is None
    assert "is the crew" in fact_mismatch("Aster has a mass of 12 and a crew of 80 tonnes.", SHIP)


def test_a_models_answer_is_retried_then_dropped_and_never_paid_for_twice(tmp_path):
    def write(*answers):
        generator = DataGenerator(scripted(*answers), tmp_path / "answers.jsonl")
        author, other = (
            FictionAuthor(generator, Premise(), "future", random.Random(0)),
            SHIP.model_copy(update={"title": "B"}),
        )
        return [asyncio.run(author.page(page)).text for page in (SHIP, other)], generator.counts["pages"]

    first = write("no JSON", {"text": "Aster: 80 tonnes, 12 aboard."}, *[{"text": "Aster: 81 tonnes, 12."}] * 2)
    assert first == (
        ["# Aster\n\nAster: 80 tonnes, 12 aboard.", ""],
        {"asked": 2, "answers": 4, "rejected": 3, "dropped": 1},
    )
    assert write() == first


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM ships",
        "ATTACH ':memory:' AS x",
        "WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT * FROM n) SELECT count(*) FROM n",
    ],
)
def test_sql_can_neither_write_nor_run_on(sql):
    database = Database(
        [FictionTable("ship", "ships", "thing", [Column("mass", "count")], [{"name": "Aster", "mass": 1}])]
    )
    with pytest.raises(QueryFailed):
        database.select(sql)
    assert database.select("SELECT * FROM ships") == [("Aster", 1)]


def test_sample_documents_give_nouns_and_columns_and_no_values():
    premise = read_premise("", ["All invoices list their parcels.\nDue day: 2024-02-01\n- Net weight: 12.5 kg\n"])
    assert premise.text == "It is about invoices, parcels."
    assert [noun.singular for noun in read_premise("Movies and heroes from Texas", []).nouns] == ["movie", "hero"]
    assert [(column.label, column.kind) for column in premise.attributes] == [
        ("due day", "date"),
        ("net weight", "amount"),
    ]


def test_the_factbooks_answers_stand_on_the_real_engines_pages(tmp_path):
    cli("invent", "--factbook", "-o", tmp_path, "--questions", 10)
    (agent := tmp_path / "agent.py").write_text(SOLVER.format(folder=str(tmp_path / "scenarios")))
    options = ["--faults", "none", "--seeds", 1, "--steps", 200, "-o", tmp_path / "run", "--json"]
    (clean,) = json.loads(
        cli("stress", tmp_path, "--agent", f"{agent}:main", "--real", tmp_path / "corpus", *options).stdout
    )["faults"]
    assert (clean["episodes"], clean["item_f1"]["mean"], clean["row_f1"]["mean"]) == (10, 1, 1)
