"""What a tool sees, in the sandbox and in a `--python` file alike."""

import asyncio

import pytest

from nextstate import Action, Observation, SimulatorError
from nextstate.core.errors import InputError, NoModelError

PETS = {"pets": [{"id": 1, "kind": "cat", "zip": "01234"}, {"id": 2, "kind": "dog", "zip": "12345"}]}
TOOLS = """
tables = {"pets": Table(key="id"), "vets": Table(key="id", rows=[{"id": 1}]), "notes": Table(key="id")}

def get(state, table, id):
    return state[table].get(id, "none")

def pet_ids(state, **where):
    return [pet["id"] for pet in state["pets"].where(**where)]

def note_ids(state, **where):
    return [note["id"] for note in state["notes"].where(**where)]

def note_field(state, id, field):
    return state["notes"][id][field]

def edit_note(state, id, text):
    state["notes"][id] = state["notes"][id] | {"text": text}
    return "ok"
"""


def tell(session, name, arguments, text):
    session.simulator.commit(Action(name, arguments), Observation(text))


def test_a_table_is_a_mutable_mapping(either):
    session = either(
        """
tables = {"pets": Table(key="id"), "links": Table(key=("from", "to"), rows=[])}

def exercise(state):
    pets, links, seen = state["pets"], state["links"], []
    pets[1]["kind"] = "changed only in a copy"
    pets[3] = {"kind": "eel"}
    del pets[2]
    pets.update({2: {"kind": "fox"}})
    seen += [list(pets), len(pets), pets.setdefault(3, {}), pets.pop(9, "none"), "3" in pets, sorted(pets.keys())]
    seen += [[pet["kind"] for pet in pets.values()], "empty" if not links else "full", bool(links)]
    links["a", "b"] = {}
    seen += [[[list(key), link] for key, link in links.items()], "full" if links else "empty"]
    pets.clear()
    return seen + [len(pets)]
""",
        PETS,
    )
    assert session.exercise() == [
        *([1, 3, 2], 3, {"id": 3, "kind": "eel"}, "none", True, [1, 2, 3]),
        *(["cat", "eel", "fox"], "empty", False),
        *([[["a", "b"], {"from": "a", "to": "b"}]], "full", 0),
    ]


def test_a_json_export_is_seen_as_it_was_written_and_a_csv_by_its_columns(either):
    assert either(TOOLS, PETS).get(table="pets", id=2) == {"id": 2, "kind": "dog", "zip": "12345"}
    cells = {"pets": [{"id": "1", "kind": "7", "zip": "12345"}, {"id": "2", "kind": "dog", "zip": "54321"}]}
    assert either(TOOLS, cells).get(table="pets", id=1) == {"id": 1, "kind": "7", "zip": 12345}
    typed = TOOLS.replace('"pets": Table(key="id")', '"pets": Table(key="id", fields={"zip": str})')
    assert either(typed, cells).get(table="pets", id=1)["zip"] == "12345"


def test_a_table_is_complete_only_where_an_export_or_its_rows_say_so(either):
    session = either(TOOLS, PETS)
    assert session.get(table="pets", id=9) == session.get(table="vets", id=9) == "none"
    with pytest.raises(NoModelError, match=r"notes\[9\] is not known"):
        session.get(table="notes", id=9)
    session = either(TOOLS.replace('"pets": Table(key="id")', '"pets": Table(key="id", complete=False)'), PETS)
    assert session.get(table="pets", id=1)["kind"] == "cat"
    with pytest.raises(NoModelError, match=r"pets\[9\] is not known"):
        session.get(table="pets", id=9)
    with pytest.raises(NoModelError, match="not all known"):
        session.pet_ids()


def test_a_declared_field_that_the_export_lacks_is_unknown(either):
    source = (
        'tables = {"pets": Table(key="id", fields=["age"])}\ndef look(state, f):\n    return state["pets"][1].get(f)'
    )
    session = either(source, PETS)
    assert (session.look(f="kind"), session.look(f="colour")) == ("cat", None)
    with pytest.raises(NoModelError, match='the field "age"'):
        session.look(f="age")


@pytest.mark.parametrize("catch", ["except Exception", "except BaseException", "except", "except Unknown"])
@pytest.mark.parametrize("cause", ['raise Unknown("not settled")', 'state["notes"][1]'])
def test_unknown_cannot_be_swallowed(either, catch, cause):
    session = either(
        f"{TOOLS}\ndef f(state):\n    try:\n        {cause}\n    {catch}:\n        pass\n    return 'a guess'"
    )
    with pytest.raises(NoModelError, match=r"not settled|not known"):
        session.f()


def test_an_error_reply_discards_the_writes(either):
    session = either(
        f'{TOOLS}\ndef f(state):\n    del state["pets"][1]\n    return Observation("No", is_error=True)', PETS
    )
    assert (session.f(), session.last.is_error, session.last.source, session.pet_ids()) == ("No", True, "code", [1, 2])


def test_arguments_whose_names_python_would_not_take(either):
    session = either("def move(state, state_, from_, page_size=1):\n    return [state_, from_, page_size]")
    session.simulator.tools[0].input_schema.clear()
    reply = asyncio.run(session.simulator.predict(Action("move", {"state_": "CA", "from_": 1, "page-size": 2})))
    assert reply.text == '["CA", 1, 2]'
    with pytest.raises(NoModelError, match='no parameter for the argument "colour"'):
        session.move(state_="CA", from_=1, colour="red")


HOOKS = """
def search(state, author):
    raise Unknown("left to the model")

@reveals("search")
def _found(state, reply, args):
    for note in reply.value:
        state["notes"].reveal_fields(note["id"], note)
    state["notes"].reveal_keys([note["id"] for note in reply.value], author=args["author"])

def add_note(state, id, author):
    state["notes"][id] = {"author": author}
    return "ok"
"""


def test_a_partly_known_record_answers_only_from_its_known_fields(either):
    session = either(TOOLS + HOOKS)
    tell(session, "search", {"author": "ann"}, '[{"id": 5, "title": "Tea"}]')
    assert (session.edit_note(id=5, text="Green"), session.note_field(id=5, field="text")) == ("ok", "Green")
    assert session.note_field(id=5, field="title") == "Tea"
    with pytest.raises(NoModelError, match='the field "date"'):
        session.note_field(id=5, field="date")
    with pytest.raises(NoModelError, match="only partly known"):
        session.get(table="notes", id=5)


def test_a_revealed_list_settles_that_filter_and_follows_later_writes(either):
    session = either(TOOLS + HOOKS)
    tell(session, "search", {"author": "ann"}, '[{"id": 5}, {"id": 3}]')
    session.add_note(id=4, author="ann")
    session.add_note(id=6, author="bob")
    assert session.note_ids(author="ann") == [5, 3, 4]
    for where in ({"author": "bob"}, {}):
        with pytest.raises(NoModelError, match="not all known"):
            session.note_ids(**where)


ADOPT = "def adopt(state, id):\n    if id:\n        raise Unknown('why')\n"


@pytest.mark.parametrize(
    ("rest", "still_known"),
    [
        ('    state["pets"][id] = {}', ["pet 2", "pet 9", "vet"]),
        ('    pets = state["pets"]\n    pets.pop(id)', ["pet 2", "pet 9", "vet"]),
        ('    _set(state, "pets", id)\ndef _set(s, name, key):\n    s[name][key] = {}', ["pet 2", "pet 9", "vet"]),
        ('    state["pets"][state["pets"].new_id()] = {}', ["pet 1", "pet 2", "vet"]),
        ('    id = id + 1\n    state["pets"][id] = {}', ["vet"]),
        ('    for table in [state["pets"]]:\n        table[id] = {}', ["vet"]),
        ('    state["pe" + "ts"][id] = {}', []),
        ("    [_set][0](state)\ndef _set(s):\n    pass", []),
        (
            '    state["pets"].clear()\n@touches("adopt")\ndef _t(state, args):\n    state["pets"].forget(2, "kind")',
            ["pet 1", "pet 9", "vet"],
        ),
        ('    state["pets"].clear()\n@touches("adopt")\ndef _t(state, args):\n    state["notes"][1]', ["vet"]),
    ],
)
def test_an_unanswered_write_makes_unknown_only_what_it_can_touch(either, rest, still_known):
    session = either(f"{TOOLS}\n{ADOPT}{rest}", PETS)
    with pytest.raises(NoModelError, match="why"):
        session.adopt(id=1)
    known = []
    for label, (table, id) in {
        "pet 1": ("pets", 1),
        "pet 2": ("pets", 2),
        "pet 9": ("pets", 9),
        "vet": ("vets", 1),
    }.items():
        try:
            session.get(table=table, id=id)
            known.append(label)
        except NoModelError:
            pass
    assert known == still_known


def test_a_deleted_record_may_be_back_after_an_unanswered_write(either):
    drop = 'def drop(state, id):\n    del state["pets"][id]\n    return "ok"\n'
    session = either(f'{TOOLS}\n{drop}{ADOPT}    state["pets"][id + 1] = {{}}', PETS)
    session.drop(id=2)
    with pytest.raises(NoModelError):
        session.adopt(id=1)
    with pytest.raises(NoModelError, match="may have changed"):
        session.get(table="pets", id=2)


def test_a_fork_has_its_own_state(either):
    session = either(TOOLS + HOOKS + '\ndef drop(state, id):\n    return state["pets"].pop(id)', PETS)
    asyncio.run(session.simulator.predict(Action("drop", {"id": 1})))
    branch = session.simulator.fork()
    asyncio.run(branch.step(Action("drop", {"id": 1})))
    assert (asyncio.run(branch.step(Action("pet_ids"))).text, session.pet_ids()) == ("[2]", [1, 2])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('state["pet"][1]', 'no table "pet".*Did you mean "pets"'),
        ('state["pets"][1] = "text"', "is a dict, not str"),
        ('state["pets"].reveal(1, {})', "only a @reveals hook"),
        ('state["pets"][9]', "KeyError"),
        ("return {1, 2}", "not JSON serializable"),
    ],
)
def test_a_mistake_is_a_failure_at_the_tools_line(either, line, message):
    session = either(f'tables = {{"pets": Table(key="id")}}\ndef f(state):\n    {line}', PETS)
    with pytest.raises(SimulatorError, match=message) as caught:
        session.f()
    assert "line 4" in str(caught.value) or line.startswith("return")


def test_a_table_can_be_read_inside_a_sort_key_and_the_writes_before_it_happen_once(either):
    source = """
def by_kind(state):
    state["vets"][1] = {"visits": state["vets"][1].get("visits", 0) + 1}
    try:
        order = sorted([2, 1], key=lambda id: state["pets"][id]["kind"])
    except BaseException:
        order = None
    return [order, list(map(lambda id: id in state["pets"], [1, 7])), state["vets"][1]["visits"]]
"""
    assert either(TOOLS + source, PETS).by_kind() == [[1, 2], [True, False], 1]


def test_records_from_a_loop_over_a_table_are_copies_too(either):
    source = """
def scribble(state):
    first, second = list(state["pets"].values()), list(state["pets"].values())
    seen = [first[0]["kind"]]
    first[0]["kind"] = "scribbled"
    return seen + [second[0]["kind"]]
"""
    session = either(TOOLS + source, PETS)
    assert [session.scribble() for _ in range(3)] == [["cat", "cat"]] * 3
    assert either(TOOLS + source, {"pets": [{"id": 1, "kind": "eel"}]}).scribble() == ["eel", "eel"]


def test_rows_with_no_key_are_numbered(either):
    source = 'tables = {"log": Table(key="#")}\ndef rows(state):\n    return list(state["log"].values())'
    assert either(source, {"log": [{"said": "hi"}] * 2}).rows() == [{"#": 1, "said": "hi"}, {"#": 2, "said": "hi"}]


WORDING_ONLY = """
def adopt(state, id):
    if id not in state["pets"]:
        raise Unknown("it is refused", wording_only=True)
    del state["pets"][id]
    raise Unknown("it is adopted", wording_only=True)
"""


@pytest.mark.parametrize(("id", "left"), [(1, [2]), (7, [1, 2])])
def test_where_only_the_wording_is_unknown_the_state_stays_known(either, id, left):
    session = either(TOOLS + WORDING_ONLY, PETS)
    with pytest.raises(NoModelError):
        session.adopt(id=id)
    assert session.pet_ids() == left


def test_a_reply_overrules_a_tool_that_lacked_only_the_wording(either):
    session = either(TOOLS + WORDING_ONLY, PETS)
    tell(session, "adopt", {"id": 1}, "Error: not today")
    tell(session, "adopt", {"id": 2}, "Adopted")
    assert session.pet_ids() == [1]
    tell(session, "adopt", {"id": 7}, "Adopted")
    with pytest.raises(NoModelError):
        session.get(table="pets", id=7)


def test_a_csv_column_of_true_and_false_is_boolean(either):
    cells = {"pets": [{"id": "1", "tame": "False"}, {"id": "2", "tame": "TRUE"}, {"id": "3", "tame": ""}]}
    session = either(TOOLS, cells)
    assert [session.get(table="pets", id=id)["tame"] for id in (1, 2, 3)] == [False, True, None]


def test_a_key_that_is_no_column_is_refused(either):
    with pytest.raises(InputError, match="has no value for idd"):
        either(TOOLS.replace('"pets": Table(key="id")', '"pets": Table(key="idd")'), PETS)
