"""Readers for log formats. `detect.read_log` chooses the reader for a file.

To add a format that is JSON or JSONL:

1. Write a function that turns one record into a `Trajectory`. Give the record's calls, replies and messages to a
   `conversation.Conversation`, which pairs them into turns. `steps._read_swe_agent` is a short example.
   If each line is one call, set `LogFormat.run_id`, and the function gets all rows of a run,
   as `steps._read_calls` does.
2. Add a `LogFormat` with that function to the `FORMATS` list at the end of its module. If the module is new, add its
   list to `detect.JSON_FORMATS`.
3. Add a sample to `SAMPLES` in tests/traces/test_formats.py, and describe the format in docs/logs.md.

A format that is not JSON needs a branch in `detect._read_file` in place of step 2. To add a format from a package of
your own, without changing nextstate, see docs/guides/extend.md.
"""
