"""The agents for server-memory, a knowledge graph in which every write is a batch.

The server ignores a repeated write, so a blind retry is no bug here.
"""

from benchmarks.planted_bugs import bugs
from benchmarks.planted_bugs.agent import Agent, having
from benchmarks.systems.memory import entity, relation


def existing(api, names):
    return [found["name"] for found in api.read("open_nodes", names=names)["entities"]]


def relations_of(api, names):
    rows = api.read("open_nodes", names=names)["relations"]
    return [relation(row["from"], row["relation_type"], row["to"]) for row in rows]


def noted_with(api, text):
    entities = api.read("search_nodes", query=text)["entities"]
    return [found["name"] for found in entities if text in found["observations"]]


def create_people(api, names):
    people = [entity(name, "person") for name in names]

    def undone():
        present = existing(api, names)
        return [person for person in people if person["name"] not in present]

    api.write_batch("create_entities", "entities", people, undone)


def delete_entities(api, names):
    api.write_batch("delete_entities", "entityNames", names, lambda: existing(api, names))


def create_relations(api, relations):
    def undone():
        present = relations_of(api, [row["from"] for row in relations])
        return [row for row in relations if row not in present]

    api.write_batch("create_relations", "relations", relations, undone)


def delete_relations(api, relations):
    def undone():
        present = relations_of(api, [row["from"] for row in relations])
        return [row for row in relations if row in present]

    api.write_batch("delete_relations", "relations", relations, undone)


def add_note(api, names, text):
    notes = [{"entityName": name, "contents": [text]} for name in names]

    def undone():
        noted = noted_with(api, text)
        return [note for note in notes if note["entityName"] not in noted]

    api.write_batch("add_observations", "observations", notes, undone)


def delete_note(api, names, text):
    notes = [{"entityName": name, "observations": [text]} for name in names]

    def undone():
        noted = noted_with(api, text)
        return [note for note in notes if note["entityName"] in noted]

    api.write_batch("delete_observations", "deletions", notes, undone)


def hire(api, company, people):
    names = people.split(", ")
    create_people(api, names)
    create_relations(api, [relation(name, "works_at", company) for name in names])


def relocate(api, old_city, new_city):
    names = noted_with(api, f"Lives in {old_city}")
    add_note(api, names, f"Lives in {new_city}")
    delete_note(api, names, f"Lives in {old_city}")


def take_over(api, buyer, bought):
    moved = []
    for row in relations_of(api, [bought]):
        end = "from" if row["from"] == bought else "to"
        moved.append(row | {end: buyer})
    create_relations(api, moved)
    delete_entities(api, [bought])


def change_project(api, people, old_project, new_project):
    names = people.split(" and ")
    delete_relations(api, [relation(name, "contributes_to", old_project) for name in names])
    create_relations(api, [relation(name, "contributes_to", new_project) for name in names])
    team = having(relations_of(api, [new_project]), relationType="contributes_to")
    add_note(api, [new_project], f"Team of {len(team)}")


JOBS = {
    r"Remember the new hires at (\w+): (.+)\.": hire,
    r"Everyone who lives in (\w+) has moved to (\w+)\.": relocate,
    r"(\w+) has bought (\w+)\. Move its relations over, and forget it\.": take_over,
    r'Move (.+) from (\w+) to (\w+), and note its new size there as "Team of N"\.': change_project,
}

careful = Agent(JOBS)
create_entities_partial_batch_as_whole = Agent(JOBS, "create_entities", bugs.PartialBatchAsWhole)
create_relations_partial_batch_as_whole = Agent(JOBS, "create_relations", bugs.PartialBatchAsWhole)
delete_observations_partial_batch_as_whole = Agent(JOBS, "delete_observations", bugs.PartialBatchAsWhole)
add_observations_error_ignored = Agent(JOBS, "add_observations", bugs.ErrorIgnored)
delete_relations_retry_unchecked = Agent(JOBS, "delete_relations", bugs.RetryUnchecked)
delete_entities_timeout_means_done = Agent(JOBS, "delete_entities", bugs.TimeoutMeansDone)
open_nodes_first_page_only = Agent(JOBS, "open_nodes", bugs.FirstPageOnly)
open_nodes_one_reading = Agent(JOBS, "open_nodes", bugs.OneReading)
open_nodes_page_error_ends_list = Agent(JOBS, "open_nodes", bugs.PageErrorEndsList)
search_nodes_cut_off_as_empty = Agent(JOBS, "search_nodes", bugs.CutOffAsEmpty)
