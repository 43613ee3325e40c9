"""What a tool sees: `state`, its tables and their records. docs/programs.md describes it.

This file runs in two places: in this process for `--python` tools, and in the sandbox for a world's program. So it
keeps to the sandbox's subset of Python, with no properties, generators or `del`. It holds no data itself. Every
operation is a request to `programs.call.ProgramCall`, which runs outside the sandbox. Special methods are called by
name, because the sandbox cannot wait for an answer inside one that an operator called.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

_REQUIRED = "(no default)"


class Table:
    """Declares a table, as a value of the program's `tables`."""

    def __init__(
        self,
        key: str | tuple[str, ...] | list[str] = (),
        *,
        fields: list[str] | tuple[str, ...] | dict[str, type] = (),
        rows: list[dict[str, Any]] | None = None,
        complete: bool = True,
        sql: str = "",
    ) -> None:
        types = {name: kind.__name__ for name, kind in fields.items()} if isinstance(fields, dict) else {}
        self.settings = {
            "key": [key] if isinstance(key, str) else list(key or ()),
            "fields": list(fields),
            "types": types,
            "rows": rows,
            "complete": complete,
            "sql": sql,
        }


def reveals(*tools: str) -> Callable[[Any], Any]:
    """Marks `hook(state, reply, args)`, which says what a reply of these tools shows about the state."""
    return lambda hook: hook


def touches(*tools: str) -> Callable[[Any], Any]:
    """Marks `hook(state, args)`, which forgets whatever an unanswered call of these tools may have changed."""
    return lambda hook: hook


class Reply:
    """A reply as a `reveals` hook gets it. `value` is the parsed JSON, or else the text."""

    def __init__(self, text: str, value: Any, is_error: bool) -> None:
        self.text = text
        self.value = value
        self.is_error = is_error


class SqlResult:
    def __init__(self, result: dict[str, Any]) -> None:
        self.error = result["error"]
        self.columns = result["columns"]
        self.values = result["values"]
        self.rows = [dict(zip(self.columns, values, strict=True)) for values in self.values]
        self.rowcount = result["rowcount"]
        self.lastrowid = result["lastrowid"]


class PartialRecord:
    """A record of which only some fields are known. It acts as a dict until the code needs one of the others."""

    def __init__(self, table: Records, key: Any, known: dict[str, Any], missing: list[str] | None) -> None:
        """`missing` is None where not even the names of the other fields are known."""
        self._table = table
        self._key = key
        self.known = known
        self.missing = missing

    def _abstain(self, field: str | None = None) -> NoReturn:
        self._table._abstain(self._key, field)

    def __contains__(self, field: str) -> bool:
        if field not in self.known and (self.missing is None or field in self.missing):
            self._abstain(field)
        return field in self.known

    def __getitem__(self, field: str) -> Any:
        if field not in self:
            raise KeyError(str(field))
        return self.known[field]

    def get(self, field: str, default: Any = None) -> Any:
        return self.known[field] if field in self else default

    def __setitem__(self, field: str, value: Any) -> None:
        self.known[field] = value
        if self.missing and field in self.missing:
            self.missing.remove(field)

    def setdefault(self, field: str, default: Any = None) -> Any:
        if field not in self:
            self[field] = default
        return self.known[field]

    def update(self, values: Any = (), **more: Any) -> None:
        for field, value in dict(values, **more).items():
            self[field] = value

    def copy(self) -> PartialRecord:
        missing = None if self.missing is None else list(self.missing)
        return PartialRecord(self._table, self._key, dict(self.known), missing)

    def __or__(self, values: dict[str, Any]) -> Any:
        merged = self.copy()
        merged.update(values)
        return merged.known if merged.missing == [] else merged

    def _needs_every_field(self, *arguments: Any) -> Any:
        self._abstain()

    keys = _needs_every_field
    values = _needs_every_field
    items = _needs_every_field
    pop = _needs_every_field
    __iter__ = _needs_every_field
    __len__ = _needs_every_field
    __eq__ = _needs_every_field
    __ror__ = _needs_every_field
    __repr__ = _needs_every_field
    __str__ = _needs_every_field
    __deepcopy__ = _needs_every_field


class Records:
    """One table, as a mapping from key to record. A record that is read is a copy: assign it back to change it."""

    def __init__(self, state: ToolState, name: str) -> None:
        self._state = state
        self._name = name
        self._fetched: dict[str, Any] = {}
        """Entries that were already requested. Each is `[key, known fields, missing fields]`, or None."""

    def _request(self, operation: str, *arguments: Any) -> Any:
        return self._state._request(operation, self._name, *arguments)

    def _change(self, operation: str, *arguments: Any) -> None:
        self._fetched = {}
        self._request(operation, *arguments)

    def _abstain(self, key: Any, field: str | None) -> NoReturn:
        self._request("abstain_on_field", key, field)
        raise AssertionError("that request always raises")

    def _entry(self, key: Any) -> Any:
        if repr(key) not in self._fetched:
            self._fetched[repr(key)] = self._request("get", key)
        return self._fetched[repr(key)]

    def _record(self, entry: Any) -> Any:
        key, known, missing = entry
        return known if missing == [] else PartialRecord(self, key, known, missing)

    def _records(self, entries: Any) -> list[Any]:
        return [entry[1] if entry[2] == [] else self._record(entry) for entry in entries]

    # Reading

    def __contains__(self, key: Any) -> bool:
        return self._entry(key) is not None

    def __getitem__(self, key: Any) -> Any:
        entry = self._entry(key)
        if entry is None:
            raise KeyError(str(key))
        return self._record(copy.deepcopy(entry))

    def get(self, key: Any, default: Any = None) -> Any:
        entry = self._entry(key)
        return default if entry is None else self._record(copy.deepcopy(entry))

    def __iter__(self) -> Iterator[Any]:
        # A loop over the keys nearly always goes on to read the records, so they are fetched in one request.
        keys = []
        for entry in self._request("where", {}):
            keys.append(_as_key(entry[0]))
            self._fetched[repr(keys[-1])] = entry
        return iter(keys)

    def __len__(self) -> int:
        return int(self._request("count"))

    def keys(self) -> Any:
        return dict.fromkeys(self.__iter__()).keys()

    def values(self) -> Any:
        return self.where()

    def items(self) -> Any:
        return {_as_key(entry[0]): self._record(entry) for entry in self._request("where", {})}.items()

    def where(self, /, **fields: Any) -> list[Any]:
        return self._records(self._request("where", fields))

    def known(self, /, **fields: Any) -> list[Any]:
        return self._records(self._request("known", fields))

    def knows(self, key: Any, *fields: str) -> bool:
        return bool(self._request("knows", key, fields))

    def new_id(self, like: Any = None) -> Any:
        return self._request("new_id", like)

    # Writing

    def __setitem__(self, key: Any, record: Any) -> None:
        if isinstance(record, PartialRecord):
            is_same_record = record._table is self and _as_key(record._key) == key
            self._change("put_fields" if is_same_record else "put_partial", key, record.known)
        else:
            self._change("put", key, record)

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def pop(self, key: Any, default: Any = _REQUIRED) -> Any:
        record = self.get(key)
        if record is None:
            if default is _REQUIRED:
                raise KeyError(str(key))
            return default
        self._change("delete", key)
        return record

    def popitem(self) -> tuple[Any, Any]:
        for key in self:
            return key, self.pop(key)
        raise KeyError("the table is empty")

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if self._entry(key) is None:
            self.__setitem__(key, default)
        return self.get(key)

    def update(self, records: Any = (), /, **more: Any) -> None:
        for key, record in dict(records, **more).items():
            self.__setitem__(key, record)

    def clear(self) -> None:
        for key in self:
            self._change("delete", key)

    # Saying what is no longer known

    def forget(self, key: Any, *fields: str) -> None:
        self._change("forget", key, fields)

    def forget_all(self, *fields: str) -> None:
        self._change("forget_all", fields)

    def may_grow(self) -> None:
        self._change("may_grow")

    # Saying what a reply shows

    def reveal(self, key: Any, record: dict[str, Any]) -> None:
        self._change("reveal", key, record, True)

    def reveal_fields(self, key: Any, fields: dict[str, Any]) -> None:
        self._change("reveal", key, fields, False)

    def reveal_missing(self, key: Any) -> None:
        self._change("reveal_missing", key)

    def reveal_keys(self, keys: Any, /, **where: Any) -> None:
        self._change("reveal_keys", list(keys), where)


class ToolState:
    """The first argument of a tool or a hook."""

    def __init__(self, request: Callable[..., Any], now: Any, random: Any) -> None:
        self._request = request
        self._tables: dict[str, Records] = {}
        self.now = now
        """The scenario's clock, if it has one."""
        self.random = random
        """Seeded by the episode and the turn."""

    def __getitem__(self, name: str) -> Records:
        if name not in self._tables:
            self._tables[name] = Records(self, name)
        return self._tables[name]

    def sql(
        self, statement: str, parameters: Any = (), *, read_only: bool = False, foreign_keys: bool = False
    ) -> SqlResult:
        for table in self._tables.values():
            table._fetched = {}
        return SqlResult(self._request("sql", statement, parameters, read_only, foreign_keys))


def _as_key(key: Any) -> Any:
    """A key of several fields travels as a list."""
    return tuple(key) if isinstance(key, list) else key


def call_function(function: Any, state: ToolState, role: str, arguments: dict[str, Any], reply: Any) -> Any:
    if role == "reveals":
        function(state, Reply(*reply), arguments)
        return None
    if role == "touches":
        function(state, arguments)
        return None
    return function(state, **arguments)
