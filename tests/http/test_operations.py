import json

import pytest

from nextstate import Action, World
from nextstate.core.errors import InputError
from nextstate.http.inference import with_operations
from nextstate.http.messages import Request, action_of
from nextstate.http.operations import Api
from nextstate.traces.formats.tools import read_tools_file
from tests.http.traffic import JSON, run_of, turn

UUID = "0b9d1c1e-52a1-4c53-9a77-3f1c2d4e5f60"
FORM = {"content-type": "application/x-www-form-urlencoded"}
OPENAPI = """
openapi: 3.0.3
servers: [{url: "https://{host}/{base}", variables: {host: {default: shop.test}, base: {default: api/v2}}}]
paths:
  /orders/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    patch:
      operationId: orders/update
      parameters:
        - {name: tags, in: query, explode: false, schema: {type: array, items: {type: integer}}}
        - {name: notify, in: query, schema: {type: string, enum: [on, off], default: on}}
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}}
      responses: {200: {content: {application/json: {schema: {$ref: "#/components/schemas/Order"}}}}}
  /orders/latest:
    patch: {}
  /files:
    post:
      requestBody: {content: {multipart/form-data: {schema: {properties: {file: {type: string, format: binary}}}}}}
  /labels:
    put:
      requestBody: {content: {application/json: {schema: {type: array}}}}
    post:
      requestBody: {content: {application/x-www-form-urlencoded: {schema: {properties: {size: {type: integer}}}}}}
components:
  schemas:
    Order:
      allOf:
        - $ref: parts/base.yaml
        - required: [body]
          properties: {body: {type: string, nullable: true}, parent: {$ref: "#/components/schemas/Order"}}
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/base.yaml").write_text("properties: {id: {type: integer}, made: {type: string, readOnly: true}}")

    def tools_in(document):
        (tmp_path / "api.yaml").write_text(document if isinstance(document, str) else json.dumps(document))
        return read_tools_file(tmp_path / "api.yaml")

    return tools_in


def test_openapi_with_a_cycle_a_composition_and_another_file(read):
    tools = {tool.name: tool for tool in read(OPENAPI)}
    assert list(tools) == ["orders_update", "update_orders_latest", "create_file", "create_label", "replace_labels"]
    update = tools["orders_update"]
    properties = update.input_schema["properties"]
    assert update.http["path"] == "/api/v2/orders/{id}"
    assert properties.keys() == {"id", "tags", "notify", "body_id", "body", "parent"}
    assert update.input_schema["required"] == ["id", "body"]
    assert properties["notify"] == {"type": "string", "enum": ["on", "off"], "examples": ["on"]}
    assert properties["body"] == {"type": ["string", "null"]}


def test_swagger(read):
    tags = {"name": "tags", "in": "query", "type": "array", "items": {"type": "string"}}
    body = {"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet"}}
    (tool,) = read(
        {
            "swagger": "2.0",
            "basePath": "/v1/",
            "paths": {"/pets": {"post": {"parameters": [tags, body]}}},
            "definitions": {"Pet": {"properties": {"name": {"type": "string"}}}},
        }
    )
    assert tool.http == {"method": "POST", "path": "/v1/pets", "query": ["tags"], "joined": ["tags"], "body": "json"}
    assert list(tool.input_schema["properties"]) == ["tags", "name"]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ({}, "has no operation"),
        ({"/a": {"get": {"parameters": [{"$ref": "#/nowhere"}]}}}, "cannot follow #/nowhere"),
        ({"/a": {"get": {"parameters": [{"$ref": "https://specs.invalid/a.json"}]}}}, "bundle the document"),
        ({"/a": {"get": {"parameters": [{"$ref": "../a.json"}]}}}, "bundle the document"),
        ({"/a": {"get": {"parameters": [{"in": "query"}]}}}, "GET /a: this does not follow OpenAPI"),
    ],
)
def test_a_document_that_cannot_be_read_says_why(read, paths, message):
    with pytest.raises(InputError, match=message):
        read({"openapi": "3.1.0", "paths": paths})


@pytest.mark.parametrize(
    ("line", "headers", "body", "arguments"),
    [
        (
            "PATCH /orders/a%2Fb?tags=1%2C2&other=x",
            JSON,
            '{"id":3,"body":null}',
            {"id": "a/b", "tags": [1, 2], "query_other": "x", "body_id": 3, "body": None},
        ),
        ("PATCH /orders/7", JSON, '{"body', {"id": "7", "sent_as": "whole", "body": '{"body'}),
        ("PATCH /orders/7", FORM, "body=hi", {"id": "7", "sent_as": "form", "body": "hi"}),
        ("PATCH /orders/latest", {}, "", {}),
        ("PUT /labels", JSON, "[1]", {"body": [1]}),
        ("POST /labels", FORM | {"idempotency-key": "k"}, "size=2", {"size": 2, "Idempotency-Key": "k"}),
    ],
)
def test_a_request_becomes_a_call_and_the_same_request_again(read, line, headers, body, arguments):
    api = Api(read(OPENAPI))
    method, path = line.split()
    call = api.call_for(action_of(Request(method, f"https://shop.test/api/v2{path}", headers, body.encode())))
    assert call.arguments == arguments
    request = api.request_for(call, api.root_of("https://shop.test/api/v2/"))
    assert (request.method, request.url, request.body) == (method, f"https://shop.test/api/v2{path}", body.encode())


def test_a_file_survives_the_way_to_a_request_and_back(read):
    api = Api(read(OPENAPI))
    call = Action("create_file", {"file": {"filename": "é.png", "base64": "//4NCg=="}, "title": "a\r\nb"})
    assert api.call_for(action_of(api.request_for(call, "https://shop.test"))) == call


def test_a_call_cannot_leave_its_path(read):
    with pytest.raises(InputError, match="part of the path"):
        Api(read(OPENAPI)).request_for(Action("orders_update", {"id": ".."}), "https://shop.test")


def test_a_document_is_put_under_the_path_that_the_requests_have(read):
    tools = read({"openapi": "3.0.0", "paths": {"/pets/{name}": {"get": {"operationId": "showPet"}}}})
    (run,), tools = with_operations([run_of(turn("GET /api/pets/rex"), turn("GET /api/toys/1"))], tools)
    assert [turn.action for turn in run.turns] == [Action("showPet", {"name": "rex"}), Action("get_toy", {"toy_id": 1})]


def test_an_unknown_path_does_not_pass_for_an_id():
    api = World.build([run_of(turn("GET /v1/pets/1"))]).api
    assert api.find("GET", "/pets/1") == api.find("GET", "/v1/pets/1") == ("get_pet", {"pet_id": "1"})
    assert api.find("GET", "/toys") is None


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ([turn(f"GET /v2/users/{UUID}"), turn("GET /v2/users/me", {"id": UUID})], ["/v2/users/me", "/v2/users/{}"]),
        (
            [turn("GET /posts/hello-you", {"slug": "hello-you"}), turn("GET /posts/gone", status=404)],
            ["/posts/{}"],
        ),
        (
            [
                turn("GET /user/repos", [{"full_name": "ada/tools", "name": "tools"}]),
                turn("GET /repos/ada/tools/labels", [{"name": "comments"}, {"name": "labels"}]),
                turn("GET /repos/ada/tools/issues/4/comments", []),
                turn("GET /repos/bob/site", {"name": "site", "owner": {"login": "bob"}}),
            ],
            ["/repos/{}/{}", "/repos/{}/{}/issues/{}/comments", "/repos/{}/{}/labels", "/user/repos"],
        ),
        ([turn("GET /admin/api/2024-01/orders/45.json")], ["/admin/api/2024-01/orders/{}.json"]),
        ([turn("GET /rest/api/2/issue/AB-1", {"key": "AB-1"})], ["/rest/api/2/issue/{}"]),
        ([turn("GET /3/movie/550"), turn("GET /3/movie/popular")], ["/3/movie/popular", "/3/movie/{}"]),
        ([turn("GET /auth/oauth2/keys"), turn("GET /apis/apps/v1/pods")], ["/apis/apps/v1/pods", "/auth/oauth2/keys"]),
        ([turn("GET /v1/customers/cus_NffrFeUfNV"), turn("GET /v1/customers/cus_9s6XKz")], ["/v1/customers/{}"]),
        (
            [turn("POST /jobs/1:cancel"), turn("POST /jobs/2:retry"), turn("POST /v1/jobs:search")],
            ["/jobs/{}:cancel", "/jobs/{}:retry", "/v1/jobs:search"],
        ),
        ([turn("GET /users/a%40b.test/"), turn("GET /users/2")], ["/users/{}/"]),
        ([turn("GET /reports/2026-01-05"), turn("GET /reports/daily")], ["/reports/daily", "/reports/{}"]),
    ],
)
def test_templates_without_a_document(turns, expected):
    (run,), tools = with_operations([run_of(*turns)], ())
    operations = Api(tools).operations.values()
    assert sorted(one.path.format_map(dict.fromkeys(one.path_parameters, "{}")) for one in operations) == expected
    assert {turn.action.name for turn in run.turns} == {tool.name for tool in tools}


def test_an_operation_keeps_its_name_when_a_new_one_would_take_it():
    old, new = turn("GET /v2/pets/1"), turn("GET /v1/pets/1")
    first = World.build([run_of(old)])
    expected = {"get_pet": "/v2/pets/{pet_id}", "get_pet_2": "/v1/pets/{pet_id}"}
    from_logs = World.build([run_of(old, new)], tools=first.tools)
    from_recordings = World.build([*first.recordings(), run_of(old, new)])
    for world in (from_logs, from_recordings):
        assert {tool.name: tool.http["path"] for tool in world.tools} == expected
