"""What the model is told about a tool call, and what it can look up."""

import time

import pytest

from nextstate import Action, Observation, Scenario, World
from nextstate.domains.mcp.grounding import Grounding
from nextstate.models.chat import Request
from nextstate.models.privacy import disguise
from nextstate.sim.tracked import start_tracker
from tests.helpers import Session, episode, scripted

SUPPLIERS = [{"id": number, "name": f"Mill {number}", "margin": f"hush{number}"} for number in range(1, 6)]
PRODUCTS = [
    {
        "sku": f"P-{number}",
        "supplier_id": number % 5 + 1,
        "variants": {f"{number}00771": {"price": number + 0.5}, f"{number}00772": {"price": number + 0.75}},
    }
    for number in range(10, 50)
]
ORDERS = [
    {"id": number, "status": "open" if number <= 45 else "paid", "total": number * 10, "sku": f"P-{10 + number % 3}"}
    for number in range(1, 61)
]
PROGRAM = f"""
from nextstate import Table, Unknown

tables = {{"orders": Table(key="id"), "notes": Table(key="id", rows=[{{"id": 1, "text": "a private note"}}])}}
RATE = 0.2
CODES = {list(range(1000, 1400))}

def _tax(total):
    return total * RATE + len(CODES)

def _unused():
    return "never called"

def refund_order(state, id):
    order = state["orders"][id]
    if order["status"] == "open":
        raise Unknown("no recording refunds an open order")
    return {{"refund": _tax(order["total"]), "contact": "greta.lindqvist@fastmail.com"}}
"""


def build():
    calls = [("get_order", {"id": order["id"]}, order) for order in ORDERS[:8]]
    calls += [("get_product", {"sku": product["sku"]}, product) for product in PRODUCTS[:8]]
    calls += [("get_supplier", {"id": row["id"]}, {"id": row["id"], "name": row["name"]}) for row in SUPPLIERS]
    calls.append(("list_orders", {"status": "lost"}, []))
    runs = [episode(*calls[start::3], id=str(start)) for start in range(3)]
    return World.build(runs, state={"suppliers": SUPPLIERS, "products": PRODUCTS, "orders": ORDERS})


@pytest.fixture(scope="module")
def shop():
    return build()


@pytest.fixture(scope="module")
def programmed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programmed")
    build().save(folder)
    (folder / "program.py").write_text(PROGRAM)
    return World.load(folder)


def facts(world, tool, **arguments):
    question = start_tracker(world, Scenario()).question(Action(tool, arguments))
    return [*question.facts, *question.code]


def rows(lines, table):
    return [line for line in lines if line.startswith(f"In {table}: ")]


def test_a_price_on_three_items_gets_their_records_and_no_others(shop):
    told = facts(shop, "quote", lines=[{"item": item, "count": 2} for item in ("1200771", "3100772", "4700771")])
    assert [line.split('"')[3] for line in rows(told, "products")] == ["P-12", "P-31", "P-47"]
    assert rows(told, "suppliers") == [
        'In suppliers: {"id":3,"name":"Mill 3"}',
        'In suppliers: {"id":2,"name":"Mill 2"}',
    ]
    assert len(told) == 5


def test_a_filtered_list_of_45_rows_reaches_the_model_whole_and_says_so(shop):
    model = scripted({"reply": []})
    session = Session(shop, model=model)
    session.list_orders(status="open")
    prompt = model.chat.requests[0].messages[-1]["content"].split("\n")
    assert len(rows(prompt, "orders")) == 45
    assert 'The complete list of the records of orders where status = "open" follows (45).' in prompt


@pytest.mark.parametrize(
    ("tool", "arguments", "ids"),
    [
        ("fetch", {"path": "/orders/7"}, [7]),
        ("merge", {"order_ids": [3, 9], "limit": 4}, [3, 9]),
        ("ask", {"message": "What became of order 12, placed 3 days ago?"}, [12]),
        ("run", {"query": "SELECT * FROM orders WHERE status = 'paid' AND total > 580"}, [59, 60]),
        ("run", {"query": "UPDATE orders SET status = 'paid' WHERE id = 2"}, [2]),
        ("run", {"query": "SELECT * FROM orders WHERE id = 1 OR total > 5"}, range(1, 61)),
        ("list_orders", {"status": "PAID", "max_total": 470, "page_size": 5}, [46, 47]),
        ("annotate_order", {"id": 5, "status": "paid"}, [5]),
        ("run", {"query": "SELECT name FROM suppliers ORDER BY name"}, []),
        ("wait", {"seconds": 5}, []),
    ],
)
def test_records_are_found_without_rules_for_the_tool(shop, tool, arguments, ids):
    found = {int(line.split(":")[2].split(",")[0]) for line in rows(facts(shop, tool, **arguments), "orders")}
    assert found == set(ids)


def test_an_id_that_a_complete_table_lacks_is_said_to_be_missing(shop):
    assert facts(shop, "inspect", order_id=99) == ["There is no 99 in orders."]


def test_a_list_says_so_if_a_write_may_have_changed_what_belongs(shop):
    tracker = start_tracker(shop, Scenario())
    tracker.commit_unanswered(Action("reset"))
    told = tracker.question(Action("list_orders", {"status": "open"})).facts
    assert len(rows(told, "orders")) == 60
    assert any("Some of these may not belong" in fact for fact in told)


def test_a_search_is_quoted_as_the_call_has_it(shop):
    assert 'the words of "Mill"' in facts(shop, "find_suppliers", q="Mill")[0]


def test_a_list_from_logs_alone_does_not_claim_to_be_complete():
    world = World.build([episode(*[("get_order", {"id": order["id"]}, order) for order in ORDERS[:8]])])
    assert 'The known records of orders where status = "open" follow (8). There may be others.' in facts(
        world, "list_orders", status="open"
    )


def test_learned_rules_come_last_with_the_reason(shop):
    *records, rules = facts(shop, "get_order", id=3, expand=True)
    assert any("P-10" in line for line in rows(records, "products"))
    assert "orders[args.id]" in rules
    assert rules.endswith("they do not cover the arguments expand.")


def test_the_program_comes_last_with_its_helpers_and_without_its_data(programmed):
    told = facts(programmed, "refund_order", id=3)
    assert told[0] == "The world's program leaves this call to you: no recording refunds an open order"
    assert told[1].startswith('In orders: {"id":3,')
    assert "def refund_order(state, id):" in told[-4]
    assert told[-3].startswith("def _tax(total):")
    assert sorted(told[-2:]) == ["CODES = '(data left out)'", "RATE = 0.2"]
    assert not any("private note" in fact or "never called" in fact for fact in told)


def test_an_address_in_the_program_is_disguised_for_another_machine(programmed):
    content = "\n".join(facts(programmed, "refund_order", id=3))
    request, _ = disguise(Request([{"role": "user", "content": content}], 100))
    assert "greta.lindqvist" in content
    assert "greta.lindqvist" not in request.messages[0]["content"]


def test_the_users_own_python_file_is_not_shown(shop, tmp_path):
    (tmp_path / "tools.py").write_text("from nextstate import Unknown\ndef ping(state):\n    raise Unknown('why')\n")
    model = scripted({"reply": "pong"})
    Session(shop, model=model, python=tmp_path / "tools.py").ping()
    assert "def ping" not in str(model.chat.requests[0].messages)


def test_sources_give_counts_and_the_fields_that_may_be_seen(shop):
    sources = start_tracker(shop, Scenario()).sources()
    assert sources["orders"].startswith("60 rows with id, status, total, sku.")
    assert sources["suppliers"].startswith("5 rows with id, name.")


@pytest.mark.parametrize(
    ("source", "query", "count"),
    [
        ("orders", "", 60),
        ("orders", "7", 1),
        ("orders", "status=paid", 15),
        ("orders", "status = 'open' and total>=440", 2),
        ("orders", "PAID p-10", 5),
        ("products", "price=12.50", 1),
        ("products", "3100772", 1),
        ("suppliers", "hush1", 0),
        ("suppliers", "margin=hush1", 0),
        ("nowhere", "", 0),
    ],
)
def test_looking_up(shop, source, query, count):
    found = start_tracker(shop, Scenario()).look_up(source, query)
    assert len(rows(found, source)) == count
    assert "hush" not in str(found)


def test_a_hidden_column_names_no_record(shop):
    assert facts(shop, "check", code="hush1") == []


def test_look_ups_follow_the_episode_and_a_question_keeps_its_own_state(programmed):
    tracker = start_tracker(programmed, Scenario())
    question = tracker.question(Action("inspect", {"order_id": 3}))
    tracker.commit(Action("get_order", {"id": 3}), Observation('{"id":3,"status":"lost","total":30,"sku":"P-10"}'))
    assert len(tracker.look_up("orders", "status=lost")) == 1
    assert '"status":"open"' in question.facts[0]


def test_a_question_finds_no_facts_until_they_are_read(shop, monkeypatch):
    monkeypatch.setattr(Grounding, "__init__", None)
    assert start_tracker(shop, Scenario()).question(Action("get_order", {"id": 3})).base == ORDERS[2]


def test_a_large_table_is_quick_and_says_where_it_is_cut(shop):
    orders = [ORDERS[0] | {"id": number, "total": number} for number in range(1, 100_001)]
    tracker = start_tracker(shop, Scenario(state={"orders": orders}))
    tracker.sources()
    started = time.process_time()
    named = list(tracker.question(Action("merge", {"order_ids": [70_000, 99_999]})).facts)
    listed = list(tracker.question(Action("list_orders", {"status": "open"})).facts)
    assert time.process_time() - started < 2
    assert (len(rows(named, "orders")), len(rows(listed, "orders"))) == (2, 1000)
    assert any("the rest are left out" in fact for fact in listed)
