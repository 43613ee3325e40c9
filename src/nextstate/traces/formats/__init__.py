"""Readers for log formats. `detect.read_log` chooses the reader for a file.

To add a format that is JSON, JSONL or CSV:

1. Write a function that turns one record into a `Trajectory`. Give the record's calls, replies and messages to a
   `conversation.Conversation`, which pairs them into turns. `steps._read_swe_agent` is a short example.
   If each line is a piece of a run, set `LogFormat.run_id`, and the function gets all pieces of a run,
   as `opencode._read_events` does. If a line does not name its run, set `LogFormat.group`, as `codex` does.
2. Add a `LogFormat` with that function to the `FORMATS` list at the end of its module. If the module is new, add its
   list to `detect.json_formats`. Give it `marks`, so that it does not slow the reading of other formats.
3. Add a sample to `SAMPLES` in tests/traces/test_formats.py, and describe the format in docs/logs.md.

Any other format needs a branch in `detect._read_file` in place of step 2. To add a format from a package of
your own, without changing nextstate, see docs/guides/extend.md.
"""
