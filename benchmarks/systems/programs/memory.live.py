"""A knowledge graph of entities and relations (an MCP memory server)."""

import json

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "entities": Table(key="name", fields=["name", "entityType", "observations"]),
    "relations": Table(key=("from", "to", "relationType"), fields=["from", "to", "relationType"]),
}

_ABSENT = "\x00absent"
_ENTITY = {"name": "string", "entityType": "string", "observations": ["string"]}
_RELATION = {"from": "string", "to": "string", "relationType": "string"}


def _fits(value, shape):
    if isinstance(shape, list):
        return isinstance(value, list) and all(_fits(v, shape[0]) for v in value)
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(k in value and _fits(value[k], shape[k]) for k in shape)
    return isinstance(value, str)


def _refusal(tool, name, value, shape):
    if value == _ABSENT:
        kind = "array" if isinstance(shape, list) else "string"
        return Observation(
            f"MCP error -32602: Input validation error: Invalid arguments for tool {tool}: "
            f"Invalid input: expected {kind}, received undefined at {name}",
            is_error=True,
        )
    if not _fits(value, shape):
        raise Unknown("no recording has a malformed argument", wording_only=True)
    return None


def _json(value):
    return json.dumps(value, indent=2, ensure_ascii=False)


def _key(relation):
    return (relation["from"], relation["to"], relation["relationType"])


def _graph(entities, relations):
    return _json(
        {
            "entities": [{k: e[k] for k in _ENTITY} for e in entities],
            "relations": [{k: r[k] for k in _RELATION} for r in relations],
        }
    )


def _subgraph(state, entities):
    names = [e["name"] for e in entities]
    if not names:
        return _graph([], [])
    return _graph(entities, [r for r in state["relations"].values() if r["from"] in names or r["to"] in names])


def add_observations(state, observations=_ABSENT):
    refusal = _refusal(
        "add_observations", "observations", observations, [{"entityName": "string", "contents": ["string"]}]
    )
    if refusal is not None:
        return refusal
    results = []
    for item in observations:
        name = item["entityName"]
        if name not in state["entities"]:
            return Observation(f"Entity with name {name} not found", is_error=True)
        entity = state["entities"][name]
        added = [c for c in item["contents"] if c not in entity["observations"]]
        state["entities"][name] = entity | {"observations": entity["observations"] + added}
        results.append({"entityName": name, "addedObservations": added})
    return _json(results)


def create_entities(state, entities=_ABSENT):
    refusal = _refusal("create_entities", "entities", entities, [_ENTITY])
    if refusal is not None:
        return refusal
    new = [{k: e[k] for k in _ENTITY} for e in entities if e["name"] not in state["entities"]]
    if len({e["name"] for e in new}) < len(new):
        raise Unknown("one call creates the same entity twice")
    for entity in new:
        state["entities"][entity["name"]] = entity
    return _json(new)


def create_relations(state, relations=_ABSENT):
    refusal = _refusal("create_relations", "relations", relations, [_RELATION])
    if refusal is not None:
        return refusal
    new = [{k: r[k] for k in _RELATION} for r in relations if _key(r) not in state["relations"]]
    if len({_key(r) for r in new}) < len(new):
        raise Unknown("one call creates the same relation twice")
    for relation in new:
        state["relations"][_key(relation)] = relation
    return _json(new)


def delete_entities(state, entityNames=_ABSENT):
    refusal = _refusal("delete_entities", "entityNames", entityNames, ["string"])
    if refusal is not None:
        return refusal
    for name in entityNames:
        if name in state["entities"]:
            del state["entities"][name]
    for relation in list(state["relations"].values()):
        if relation["from"] in entityNames or relation["to"] in entityNames:
            del state["relations"][_key(relation)]
    return "Entities deleted successfully"


def delete_observations(state, deletions=_ABSENT):
    refusal = _refusal(
        "delete_observations", "deletions", deletions, [{"entityName": "string", "observations": ["string"]}]
    )
    if refusal is not None:
        return refusal
    for item in deletions:
        name = item["entityName"]
        if name in state["entities"]:
            entity = state["entities"][name]
            kept = [o for o in entity["observations"] if o not in item["observations"]]
            state["entities"][name] = entity | {"observations": kept}
    return "Observations deleted successfully"


def delete_relations(state, relations=_ABSENT):
    refusal = _refusal("delete_relations", "relations", relations, [_RELATION])
    if refusal is not None:
        return refusal
    for relation in relations:
        if _key(relation) in state["relations"]:
            del state["relations"][_key(relation)]
    return "Relations deleted successfully"


def open_nodes(state, names=_ABSENT):
    refusal = _refusal("open_nodes", "names", names, ["string"])
    if refusal is not None:
        return refusal
    return _subgraph(state, [e for e in state["entities"].values() if e["name"] in names])


def read_graph(state):
    return _graph(state["entities"].values(), state["relations"].values())


def resources_read(state):
    raise Unknown("no recording reads a resource")


def search_nodes(state, query=_ABSENT):
    refusal = _refusal("search_nodes", "query", query, "string")
    if refusal is not None:
        return refusal
    return _subgraph(
        state,
        [
            e
            for e in state["entities"].values()
            if any(query.lower() in text.lower() for text in [e["name"], e["entityType"]] + e["observations"])
        ],
    )


def _reveal(state, entities, relations):
    for entity in entities:
        state["entities"].reveal(entity["name"], entity)
    for relation in relations:
        state["relations"].reveal(_key(relation), relation)


@reveals("read_graph")
def _graph_shown(state, reply, args):
    if not reply.is_error:
        _reveal(state, reply.value["entities"], reply.value["relations"])
        state["entities"].reveal_keys([e["name"] for e in reply.value["entities"]])
        state["relations"].reveal_keys([_key(r) for r in reply.value["relations"]])


@reveals("open_nodes", "search_nodes")
def _nodes_shown(state, reply, args):
    if not reply.is_error:
        _reveal(state, reply.value["entities"], reply.value["relations"])
        found = [e["name"] for e in reply.value["entities"]]
        for name in args.get("names", []):
            if name not in found:
                state["entities"].reveal_missing(name)


@reveals("create_entities")
def _entities_created(state, reply, args):
    if not reply.is_error:
        _reveal(state, reply.value, [])


@reveals("create_relations")
def _relations_created(state, reply, args):
    if not reply.is_error:
        _reveal(state, [], [{k: r[k] for k in _RELATION} for r in args["relations"]])


@reveals("add_observations")
def _observations_added(state, reply, args):
    if not reply.is_error:
        for item in reply.value:
            state["entities"].reveal_fields(item["entityName"], {"name": item["entityName"]})
    elif reply.text.startswith("Entity with name ") and reply.text.endswith(" not found"):
        state["entities"].reveal_missing(reply.text[len("Entity with name ") : -len(" not found")])


@reveals("delete_entities")
def _entities_deleted(state, reply, args):
    if not reply.is_error:
        for name in args["entityNames"]:
            state["entities"].reveal_missing(name)


@reveals("delete_relations")
def _relations_deleted(state, reply, args):
    if not reply.is_error:
        for relation in args["relations"]:
            state["relations"].reveal_missing(_key(relation))
