from nextstate import Action, Observation, Tool, Trajectory, Turn, World

GET = Tool("get_kite", input_schema={"type": "object", "properties": {"kite_id": {"type": "string"}}})


def test_a_tools_file_names_the_argument_that_a_span_gave_alone():
    lone = Turn(Action("get_kite", {"_raw": "K7"}), Observation('{"kite_id": "K7"}'))
    garbled = Turn(Action("get_kite", {"_raw": '{"kite_id": '}), Observation("Error: not JSON", is_error=True))
    run = Trajectory((lone, garbled))
    world = World.build([run], tools=[GET])
    for named in (next(world.recordings()), world.as_calls(run)):
        assert [turn.action.arguments for turn in named.turns] == [{"kite_id": "K7"}, {"_raw": '{"kite_id": '}]
