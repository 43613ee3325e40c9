# Model-written: by a frontier model that had the world's folder and nothing else. Only formatted since.
"""A knowledge graph of named entities and typed relations."""

from nextstate import Observation, Table, Unknown, reveals, touches

tables = {
    "entities": Table(key="name"),
    "relations": Table(key=("from", "to", "relationType")),
}

_ENTITY = {"name": str, "entityType": str, "observations": [str]}
_RELATION = {"from": str, "to": str, "relationType": str}


def _fits(value, shape):
    if isinstance(shape, list):
        return isinstance(value, list) and all(_fits(v, shape[0]) for v in value)
    if isinstance(shape, dict):
        return (
            isinstance(value, dict)
            and len(value) == len(shape)
            and all(k in value and _fits(value[k], shape[k]) for k in shape)
        )
    return isinstance(value, str)


def _require(value, shape):
    if not _fits(value, shape):
        raise Unknown("no recording has arguments outside the schema")


def _distinct(items):
    if len(set(items)) != len(items):
        raise Unknown("no recording adds the same new item twice in one call")


def _key(relation):
    return (relation["from"], relation["to"], relation["relationType"])


def _subgraph(state, entities):
    names = [e["name"] for e in entities]
    relations = []
    if names:
        relations = [r for r in state["relations"].values() if r["from"] in names or r["to"] in names]
    return {"entities": entities, "relations": relations}


def add_observations(state, observations: list):
    _require(observations, [{"entityName": str, "contents": [str]}])
    for item in observations:
        if item["entityName"] not in state["entities"]:
            return Observation(f"Entity with name {item['entityName']} not found", is_error=True)
    results = []
    for item in observations:
        name = item["entityName"]
        entity = state["entities"][name]
        added = [c for c in item["contents"] if c not in entity["observations"]]
        _distinct(added)
        state["entities"][name] = entity | {"observations": entity["observations"] + added}
        results.append({"entityName": name, "addedObservations": added})
    return results


def create_entities(state, entities: list):
    _require(entities, [_ENTITY])
    new = [e for e in entities if e["name"] not in state["entities"]]
    _distinct([e["name"] for e in new])
    for e in new:
        state["entities"][e["name"]] = e
    return new


def create_relations(state, relations: list):
    _require(relations, [_RELATION])
    for r in relations:
        if r["from"] not in state["entities"] or r["to"] not in state["entities"]:
            raise Unknown("no recording relates an entity that does not exist")
    new = [r for r in relations if _key(r) not in state["relations"]]
    _distinct([_key(r) for r in new])
    for r in new:
        state["relations"][_key(r)] = r
    return new


def delete_entities(state, entityNames: list):
    _require(entityNames, [str])
    for name in entityNames:
        if name in state["entities"]:
            del state["entities"][name]
    for r in list(state["relations"].values()):
        if r["from"] in entityNames or r["to"] in entityNames:
            del state["relations"][_key(r)]
    return "Entities deleted successfully"


def delete_observations(state, deletions: list):
    _require(deletions, [{"entityName": str, "observations": [str]}])
    for item in deletions:
        name = item["entityName"]
        # Like the other deletes, this ignores what is not there.
        if name in state["entities"]:
            entity = state["entities"][name]
            kept = [o for o in entity["observations"] if o not in item["observations"]]
            state["entities"][name] = entity | {"observations": kept}
    return "Observations deleted successfully"


def delete_relations(state, relations: list):
    _require(relations, [_RELATION])
    for r in relations:
        if _key(r) in state["relations"]:
            del state["relations"][_key(r)]
    return "Relations deleted successfully"


def open_nodes(state, names: list):
    _require(names, [str])
    return _subgraph(state, [e for e in state["entities"].values() if e["name"] in names])


def read_graph(state):
    return {"entities": list(state["entities"].values()), "relations": list(state["relations"].values())}


def search_nodes(state, query: str):
    _require(query, str)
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
def _absent_shown(state, reply, args):
    if not reply.is_error:
        found = [e["name"] for e in reply.value["entities"]]
        for name in args["names"]:
            if name not in found:
                state["entities"].reveal_missing(name)


@reveals("add_observations")
def _observations_added(state, reply, args):
    prefix, suffix = "Entity with name ", " not found"
    if not reply.is_error:
        for item in reply.value:
            state["entities"].reveal_fields(item["entityName"], {"name": item["entityName"]})
    elif reply.text.startswith(prefix) and reply.text.endswith(suffix):
        state["entities"].reveal_missing(reply.text[len(prefix) : -len(suffix)])


@reveals("create_entities")
def _entities_created(state, reply, args):
    if not reply.is_error:
        for e in reply.value:
            state["entities"].reveal(e["name"], e)
        for e in args["entities"]:
            state["entities"].reveal_fields(e["name"], {"name": e["name"]})


@reveals("create_relations")
def _relations_created(state, reply, args):
    if not reply.is_error:
        for r in args["relations"]:
            state["relations"].reveal(_key(r), {k: r[k] for k in _RELATION})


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
