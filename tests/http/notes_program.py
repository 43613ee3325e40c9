from nextstate import Table

tables = {"notes": Table(key="id")}
_MISSING = {"status": 404, "body": {"message": "Not found"}}


def list_notes(state, page=1):
    notes = list(state["notes"].values())
    reply = {"status": 200, "headers": {"X-Total-Count": len(notes)}}
    if 2 * page < len(notes):
        reply["links"] = {"next": {"page": page + 1}}
    return reply | {"body": notes[2 * page - 2 : 2 * page]}


def get_note(state, note_id):
    return {"status": 200, "body": state["notes"][note_id]} if note_id in state["notes"] else _MISSING


def create_note(state, title=None):
    note = {"id": max(state["notes"].keys()) + 1, "title": title, "done": False}
    state["notes"][note["id"]] = note
    return {"status": 201, "headers": {"Location": f"https://api.example/v1/notes/{note['id']}"}, "body": note}


def update_note(state, note_id, done=None):
    if note_id not in state["notes"]:
        return _MISSING
    state["notes"][note_id] = state["notes"][note_id] | {"done": done}
    return {"status": 200, "body": state["notes"][note_id]}


def delete_note(state, note_id):
    if note_id not in state["notes"]:
        return _MISSING
    del state["notes"][note_id]
    return {"status": 204}


def post_echo(state, word=None):
    return {"status": 200, "body": {"word": word}}
