import json

import pytest

from nextstate.state.exports import fit_export
from nextstate.state.reading import read_exports
from tests.state.loans import LOANS


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def loans_in():
    """The loans that these paths hold, after the export was stored as a world stores it."""

    def read(*paths):
        state = read_exports(paths)
        export = fit_export(state, {"loans": LOANS})[0]
        assert fit_export(json.loads(json.dumps(state)), {"loans": LOANS})[0] == export
        return [{field: row.known[field] for field in LOANS.fields} for row in export["loans"].values()]

    return read
