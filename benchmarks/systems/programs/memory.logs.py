# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A knowledge graph of named entities and directed relations. AGENTS.md describes the interface."""

import json

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "entities": Table(key="name", fields=["name", "entityType", "observations"]),
    "relations": Table(key=("from", "to", "relationType"), fields=["from", "to", "relationType"]),
}


def _text(value):
    return json.dumps(value, indent=2, ensure_ascii=False)


def _strings(value):
    if not isinstance(value, list) or not all(isinstance(v, str) for v in value):
        raise Unknown("no recording has malformed arguments")


def _records(items, texts, lists=()):
    if not isinstance(items, list):
        raise Unknown("no recording has malformed arguments")
    for item in items:
        if not isinstance(item, dict) or set(item) != set(texts) | set(lists):
            raise Unknown("no recording has missing or extra fields")
        _strings([item[f] for f in texts])
        for f in lists:
            _strings(item[f])


def _distinct(values):
    if len(set(values)) != len(values):
        raise Unknown("no recording repeats a new item within one call")


def _key(r):
    return (r["from"], r["to"], r["relationType"])


def _relation(r):
    return {"from": r["from"], "to": r["to"], "relationType": r["relationType"]}


def _entity(e):
    return {"name": e["name"], "entityType": e["entityType"], "observations": e["observations"]}


def _subgraph(state, found):
    names = [e["name"] for e in found]
    relations = []
    if names:
        relations = [_relation(r) for r in state["relations"].values() if r["from"] in names or r["to"] in names]
    return _text({"entities": [_entity(e) for e in found], "relations": relations})


def add_observations(state, observations: list):
    _records(observations, ["entityName"], ["contents"])
    results = []
    for item in observations:
        name = item["entityName"]
        if name not in state["entities"]:
            return Observation(f"Entity with name {name} not found", is_error=True)
        entity = state["entities"][name]
        added = [c for c in item["contents"] if c not in entity["observations"]]
        _distinct(added)
        state["entities"][name] = entity | {"observations": entity["observations"] + added}
        results.append({"entityName": name, "addedObservations": added})
    return _text(results)


def create_entities(state, entities: list):
    _records(entities, ["name", "entityType"], ["observations"])
    new = [_entity(e) for e in entities if e["name"] not in state["entities"]]
    _distinct([e["name"] for e in new])
    for e in new:
        state["entities"][e["name"]] = e
    return _text(new)


def create_relations(state, relations: list):
    _records(relations, ["from", "to", "relationType"])
    new = [_relation(r) for r in relations if _key(r) not in state["relations"]]
    _distinct([_key(r) for r in new])
    for r in new:
        if r["from"] not in state["entities"] or r["to"] not in state["entities"]:
            raise Unknown("no recording relates an entity that does not exist")
        state["relations"][_key(r)] = r
    return _text(new)


def delete_entities(state, entityNames: list):
    _strings(entityNames)
    for name in entityNames:
        if name in state["entities"]:
            del state["entities"][name]
    for r in list(state["relations"].values()):
        if r["from"] in entityNames or r["to"] in entityNames:
            del state["relations"][_key(r)]
    return "Entities deleted successfully"


def delete_observations(state, deletions: list):
    _records(deletions, ["entityName"], ["observations"])
    for item in deletions:
        name = item["entityName"]
        # Like the other two deletes, this is taken to pass over what is not there.
        if name in state["entities"]:
            entity = state["entities"][name]
            kept = [o for o in entity["observations"] if o not in item["observations"]]
            state["entities"][name] = entity | {"observations": kept}
    return "Observations deleted successfully"


def delete_relations(state, relations: list):
    _records(relations, ["from", "to", "relationType"])
    for r in relations:
        if _key(r) in state["relations"]:
            del state["relations"][_key(r)]
    return "Relations deleted successfully"


def open_nodes(state, names: list):
    _strings(names)
    return _subgraph(state, [e for e in state["entities"].values() if e["name"] in names])


def read_graph(state):
    return _text(
        {
            "entities": [_entity(e) for e in state["entities"].values()],
            "relations": [_relation(r) for r in state["relations"].values()],
        }
    )


def search_nodes(state, query: str):
    _strings([query])
    q = query.lower()
    return _subgraph(
        state,
        [
            e
            for e in state["entities"].values()
            if q in e["name"].lower() or q in e["entityType"].lower() or any(q in o.lower() for o in e["observations"])
        ],
    )


@reveals("read_graph", "open_nodes", "search_nodes")
def _graph_shown(state, reply, args):
    if reply.is_error:
        return
    for e in reply.value["entities"]:
        state["entities"].reveal(e["name"], e)
    for r in reply.value["relations"]:
        state["relations"].reveal(_key(r), r)
    shown = [e["name"] for e in reply.value["entities"]]
    for name in args.get("names", []):
        if name not in shown:
            state["entities"].reveal_missing(name)


@reveals("read_graph")
def _all_shown(state, reply, args):
    if not reply.is_error:
        state["entities"].reveal_keys([e["name"] for e in reply.value["entities"]])
        state["relations"].reveal_keys([_key(r) for r in reply.value["relations"]])


@reveals("create_entities")
def _entities_created(state, reply, args):
    if not reply.is_error:
        for e in args["entities"]:
            state["entities"].reveal_fields(e["name"], {"name": e["name"]})
        for e in reply.value:
            state["entities"].reveal(e["name"], e)


@reveals("create_relations")
def _relations_created(state, reply, args):
    if not reply.is_error:
        for r in args["relations"]:
            state["relations"].reveal(_key(r), _relation(r))


@reveals("add_observations")
def _observations_added(state, reply, args):
    prefix, suffix = "Entity with name ", " not found"
    if not reply.is_error:
        for item in reply.value:
            state["entities"].reveal_fields(item["entityName"], {"name": item["entityName"]})
    elif reply.text.startswith(prefix) and reply.text.endswith(suffix):
        state["entities"].reveal_missing(reply.text[len(prefix) : -len(suffix)])


@reveals("delete_entities")
def _entities_deleted(state, reply, args):
    if not reply.is_error:
        for name in args["entityNames"]:
            state["entities"].reveal_missing(name)


@reveals("delete_relations")
def _relations_deleted(state, reply, args):
    if not reply.is_error:
        for r in args["relations"]:
            state["relations"].reveal_missing(_key(r))
