# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A knowledge graph of entities and relations. AGENTS.md describes the interface."""

import json

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "entities": Table(key="name"),
    "relations": Table(key=("from", "to", "relationType")),
}

_ENTITY = {"name": str, "entityType": str, "observations": list}
_RELATION = {"from": str, "to": str, "relationType": str}


def _need(ok):
    if not ok:
        raise Unknown("no recording shows how malformed arguments are refused", wording_only=True)


def _strings(value):
    _need(isinstance(value, list) and all(isinstance(s, str) for s in value))


def _objects(items, shape):
    _need(isinstance(items, list))
    for item in items:
        _need(isinstance(item, dict))
        for field, kind in shape.items():
            if kind is list:
                _strings(item.get(field))
            else:
                _need(isinstance(item.get(field), str))


def _json(value):
    return json.dumps(value, indent=2, ensure_ascii=False)


def _key(relation):
    return (relation["from"], relation["to"], relation["relationType"])


def _subgraph(state, entities):
    names = {e["name"] for e in entities}
    relations = []
    if names:
        relations = [r for r in state["relations"].values() if r["from"] in names or r["to"] in names]
    return _json({"entities": entities, "relations": relations})


def add_observations(state, observations: list):
    _objects(observations, {"entityName": str, "contents": list})
    results = []
    for item in observations:
        name = item["entityName"]
        if name not in state["entities"]:
            return Observation(f"Entity with name {name} not found", is_error=True)
        entity = state["entities"][name]
        added = [c for c in item["contents"] if c not in entity["observations"]]
        if len(set(added)) != len(added):
            raise Unknown("no recording repeats a new observation within one list")
        state["entities"][name] = entity | {"observations": entity["observations"] + added}
        results.append({"entityName": name, "addedObservations": added})
    return _json(results)


def create_entities(state, entities: list):
    _objects(entities, _ENTITY)
    new = [{f: e[f] for f in _ENTITY} for e in entities if e["name"] not in state["entities"]]
    if len({e["name"] for e in new}) != len(new):
        raise Unknown("no recording repeats a new entity within one call")
    for entity in new:
        state["entities"][entity["name"]] = entity
    return _json(new)


def create_relations(state, relations: list):
    _objects(relations, _RELATION)
    for r in relations:
        if r["from"] not in state["entities"] or r["to"] not in state["entities"]:
            raise Unknown("no recording relates an entity that does not exist")
    new = [{f: r[f] for f in _RELATION} for r in relations if _key(r) not in state["relations"]]
    if len({_key(r) for r in new}) != len(new):
        raise Unknown("no recording repeats a new relation within one call")
    for relation in new:
        state["relations"][_key(relation)] = relation
    return _json(new)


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
    _objects(deletions, {"entityName": str, "observations": list})
    for item in deletions:
        name = item["entityName"]
        # Like the other deletions, this passes over what is not there.
        if name in state["entities"]:
            entity = state["entities"][name]
            kept = [o for o in entity["observations"] if o not in item["observations"]]
            state["entities"][name] = entity | {"observations": kept}
    return "Observations deleted successfully"


def delete_relations(state, relations: list):
    _objects(relations, _RELATION)
    for r in relations:
        if _key(r) in state["relations"]:
            del state["relations"][_key(r)]
    return "Relations deleted successfully"


def open_nodes(state, names: list):
    _strings(names)
    return _subgraph(state, [e for e in state["entities"].values() if e["name"] in names])


def read_graph(state):
    return _json({"entities": list(state["entities"].values()), "relations": list(state["relations"].values())})


def search_nodes(state, query: str):
    _need(isinstance(query, str))
    q = query.lower()
    return _subgraph(
        state,
        [
            e
            for e in state["entities"].values()
            if any(q in text.lower() for text in [e["name"], e["entityType"]] + e["observations"])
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


@reveals("read_graph")
def _all_shown(state, reply, args):
    if not reply.is_error:
        state["entities"].reveal_keys([e["name"] for e in reply.value["entities"]])
        state["relations"].reveal_keys([_key(r) for r in reply.value["relations"]])


@reveals("open_nodes")
def _not_opened(state, reply, args):
    if not reply.is_error:
        found = [e["name"] for e in reply.value["entities"]]
        for name in args["names"]:
            if name not in found:
                state["entities"].reveal_missing(name)


@reveals("create_entities")
def _entities_created(state, reply, args):
    if not reply.is_error:
        for e in reply.value:
            state["entities"].reveal(e["name"], e)


@reveals("create_relations")
def _relations_created(state, reply, args):
    if not reply.is_error:
        for r in args["relations"]:
            state["relations"].reveal(_key(r), {f: r[f] for f in _RELATION})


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


@touches("create_relations")
def _relations_touched(state, args):
    for r in args["relations"]:
        if not state["relations"].knows(_key(r)) or _key(r) not in state["relations"]:
            state["relations"].forget(_key(r))


@touches("add_observations")
def _observations_touched(state, args):
    for item in args["observations"]:
        state["entities"].forget(item["entityName"], "observations")
