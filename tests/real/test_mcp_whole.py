"""All that an MCP server offers, recorded and served back, and real servers at a URL."""

import contextlib
import json
import sys
from typing import Annotated

import mcp
import pydantic
import pytest
from mcp.server import MCPServer
from starlette.responses import JSONResponse, PlainTextResponse

from nextstate import Action, Scenario, Simulator, World, read_logs
from nextstate.agents.command_agent import command_driver
from nextstate.core.errors import InputError, NextstateError
from nextstate.core.faults import Fault
from nextstate.core.mcp import SIMULATOR_FAILURE
from nextstate.real.catalogue import real_environments
from nextstate.serve.app import serving, serving_environment
from nextstate.serve.episodes import Episodes
from nextstate.serve.http import running
from nextstate.traces.formats.cassettes import McpSession
from tests import hire
from tests.helpers import Session
from tests.hire import answer, client_of
from tests.hire_server import GREETING, LISTS, TOOLS, Hire
from tests.real.test_record_mcp import nextstate
from tests.serve.test_mcp import MODES

pytestmark = pytest.mark.anyio
GREET = {"name": "greet", "arguments": {"who": "Ada"}}
COMPLETE = {"ref": {"type": "ref/prompt", "name": "greet"}, "argument": {"name": "who", "value": "A"}}
BATH_DOCKS = ("east", "north", "south")
READS = [
    ("resources/read", {"uri": "hire://manuals/B1"}),
    ("resources/read", {"uri": "hire://nowhere"}),
    ("prompts/get", GREET),
    ("completion/complete", COMPLETE),
]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hire")
    World.build([hire.recording([*READS, *hire.visit(0)], "only")]).save(folder)
    return World.load(folder)


@pytest.mark.parametrize("mode", MODES)
async def test_one_recording_is_served_back_whole(world, mode):
    real = Hire()
    async with client_of(world, mode=mode) as client:
        assert client.instructions == GREETING["instructions"]
        assert client.server_info.model_dump(exclude_none=True) == GREETING["serverInfo"]
        assert await answer(client.list_tools()) == {"result": {"tools": TOOLS}}
        assert await answer(client.list_resources()) == {"result": LISTS["resources/list"]}
        assert await answer(client.list_resource_templates()) == {"result": LISTS["resources/templates/list"]}
        assert await answer(client.list_prompts()) == {"result": LISTS["prompts/list"]}
        reference = mcp.types.PromptReference(name="greet")
        answers = [
            await answer(client.read_resource("hire://manuals/B1")),
            await answer(client.read_resource("hire://nowhere")),
            await answer(client.get_prompt(**GREET)),
            await answer(client.complete(reference, COMPLETE["argument"])),
        ]
        assert answers == [real.respond(*read) for read in READS]
        for name, arguments in hire.visit(0):
            expected = real.respond("tools/call", {"name": name, "arguments": arguments})
            assert await answer(client.call_tool(name, arguments)) == expected


async def test_a_prompt_without_arguments_and_an_unknown_tool_are_answered_as_recorded():
    session = McpSession()
    greeting = {"result": {"messages": [{"role": "user", "content": {"type": "text", "text": "Hello."}}]}}
    refusal = {"error": {"code": -32602, "message": "Unknown tool: rent_bikes"}}
    for method, result in LISTS.items():
        session.exchange(method, {}, {"result": result})
    session.exchange("prompts/get", {"name": "hello", "arguments": {}}, greeting)
    session.exchange("tools/call", {"name": "rent_bikes"}, refusal)
    async with client_of(World.build([session.trajectory()])) as client:
        assert await answer(client.get_prompt("hello")) == greeting
        assert await answer(client.call_tool("rent_bikes", {})) == refusal
        assert "prompts/get" not in str(await answer(client.call_tool("xyz", {})))


async def test_a_resource_that_nobody_read_is_a_simulator_failure(world):
    async with client_of(world) as client:
        with pytest.raises(mcp.MCPError) as raised:
            await client.read_resource("hire://manuals/B2")
    assert raised.value.data == SIMULATOR_FAILURE


async def test_a_fault_on_a_resource_is_a_protocol_error(world):
    faults = [Fault(kind="renamed_field", replace={"uri": "url"})]
    async with client_of(world, Scenario(faults=faults)) as client:
        error = (await answer(client.read_resource("hire://manuals/B1")))["error"]
    assert error["code"] == -32603 and "Oil the chain." in error["message"]


@pytest.fixture(scope="module")
def towns():
    """Two servers with the same tools and the same ids, whose bikes stand at different docks."""
    runs = []
    for seed in range(15):
        runs.append(hire.recording(hire.visit(seed), f"york-{seed}", Hire(), "york"))
        runs.append(hire.recording([*READS, *hire.visit(seed)], f"bath-{seed}", Hire(BATH_DOCKS), "bath"))
    return World.build(runs)


def test_servers_with_the_same_tools_keep_their_own_records(towns):
    session = Session(towns)
    session.mcp__york__rent_bike(bike_id="B33")
    assert session.last.structured == {"bike_id": "B33", "status": "rented", "dock": "north"}
    session.mcp__bath__get_bike(bike_id="B33")
    assert session.last.structured == {"bike_id": "B33", "status": "free", "dock": "east"}


def test_an_exported_table_goes_to_the_server_that_its_name_begins_with(towns):
    runs = [run for run in towns.recordings() if run.id[-2:] in ("-1", "-2", "-3", "-4")]
    bikes = list(Hire().bikes.values())
    with pytest.raises(InputError, match='"bikes" fits records of two servers'):
        World.build(runs, state={"bikes": bikes})
    state = {"york_bikes": bikes, "bath_bikes": list(Hire(BATH_DOCKS).bikes.values())}
    session = Session(World.build(runs, state=state))
    for town, dock in [("york", "south"), ("bath", "north")]:
        getattr(session, f"mcp__{town}__get_bike")(bike_id="B40")
        assert session.last.structured["dock"] == dock


def test_a_write_that_is_not_understood_leaves_another_server_known():
    calls = [("rent_bike", {"bike_id": "B1"}), ("list_bikes", {"dock": "north"})]
    runs = [hire.recording(calls[:1], "york", name="york"), hire.recording(calls[::-1], "bath", name="bath")]
    session = Session(World.build(runs))
    with pytest.raises(NextstateError):
        session.mcp__york__rent_bike(bike_id="B3")
    session.mcp__bath__list_bikes(dock="north")
    assert session.last.blocks == Hire().list_bikes("north")["content"]


async def test_each_server_has_an_address_within_one_episode(towns):
    async with serving(Episodes(lambda _: Simulator(towns)), towns) as url:
        async with mcp.Client(f"{url}/bath?episode=a") as bath:
            assert await answer(bath.list_tools()) == {"result": {"tools": TOOLS}}
            assert (await bath.read_resource("hire://manuals/B1")).contents[0].text == "Oil the chain."
            await bath.call_tool("rent_bike", {"bike_id": "B33"})
        async with mcp.Client(f"{url}?episode=a") as both:
            assert len((await both.list_tools()).tools) == 2 * len(TOOLS)
            results = [await both.call_tool(f"mcp__{town}__get_bike", {"bike_id": "B33"}) for town in ("bath", "york")]
    assert [result.structured_content["status"] for result in results] == ["rented", "free"]


async def test_an_agents_command_gets_an_entry_for_each_server(towns):
    def serve(environment, token):
        return serving_environment(environment, token, towns)

    show = [sys.executable, "-c", "import sys; print(open(sys.argv[1]).read())", "{config}"]
    config = json.loads(await command_driver(show, {}, serve, list(towns.servers))(Simulator(towns), "Rent a bike."))
    paths = {name: entry["url"].partition("?")[0].split("/", 3)[3] for name, entry in config["mcpServers"].items()}
    assert paths == {"bath": "mcp/bath", "york": "mcp/york"}


async def test_the_proxy_repeats_an_argument_in_its_header(tmp_path):
    """The client has not listed the tools, so it is refused once, lists them and calls again."""
    server = MCPServer("regions")

    @server.tool()
    def locate(region: Annotated[str, pydantic.Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        return f"in {region}"

    async with running(server.streamable_http_app()) as url:
        proxy = nextstate("record", "mcp", "-o", tmp_path, f"{url}/mcp")
        async with mcp.Client(proxy) as client:
            result = await client.call_tool("locate", {"region": "Zürich"})
    assert result.content[0].text == "in Zürich"
    assert [turn.observation.text for run in read_logs(tmp_path) for turn in run.turns] == ["in Zürich"]


@contextlib.asynccontextmanager
async def hire_at_a_url(token=None):
    """Its gateway fails for the bike B500. The tool breaks its own output schema for B0."""
    server = Hire()
    server.bikes["B0"] = {"status": "lost"}

    async def app(scope, receive, send):
        if scope["type"] != "http":
            return
        request = json.loads((await receive())["body"] or "{}")
        if "B500" in str(request):
            response = PlainTextResponse("Oops", 500)
        elif "id" in request:
            body = server.respond(request["method"], request.get("params") or {})
            response = JSONResponse({"jsonrpc": "2.0", "id": request["id"], **body})
        else:
            response = PlainTextResponse("", 202)
        await response(scope, receive, send)

    async with running(app, token) as url:
        yield f"{url}/mcp"


async def test_a_real_server_gets_the_header_and_may_fail_in_a_tool():
    async with hire_at_a_url("open-sesame") as url:
        real = real_environments("mcp", url, headers=["Authorization: Bearer open-sesame"])()
        await real.reset()
        failure = await real.step(Action("get_bike", {"bike_id": "B77"}))
        assert (failure.text, failure.is_error, failure.error_code) == ("Bike B77 not found", True, -32603)
        with pytest.raises(NextstateError, match="500 Internal Server Error"):
            await real.step(Action("get_bike", {"bike_id": "B500"}))
        with pytest.raises(NextstateError, match="Invalid structured content"):
            await real.step(Action("get_bike", {"bike_id": "B0"}))
        assert (await real.step(Action("get_bike", {"bike_id": "B1"}))).text == "Bike B1 is free."
        await real.close()


async def test_a_401_is_reported_as_such():
    async with hire_at_a_url("open-sesame") as url:
        with pytest.raises(NextstateError, match=r"401 Unauthorized.*--header"):
            await real_environments("mcp", url)().reset()


async def test_a_gateways_failure_is_not_recorded_as_a_tools_reply(tmp_path):
    async with hire_at_a_url() as url, mcp.Client(nextstate("record", "mcp", "-o", tmp_path, url)) as client:
        answers = [await answer(client.call_tool("get_bike", {"bike_id": id})) for id in ("B500", "B77")]
    assert "500 Internal Server Error" in answers[0]["error"]["message"]
    assert [turn.observation.text for run in read_logs(tmp_path) for turn in run.turns] == ["Bike B77 not found"]
