# For each style and outcome, the wordings of the harness's versions. A simulation takes the first.
#
# {text} is the part of a file that is shown, and {lines} is the same with numbers. With `_ended`, the nothing after the
# last line end counts as a line. {snippet_3_4} is a change with 3 lines above it and 4 below, and {window_17} is a
# window that starts 17 lines above its line.

nextstate:
  whole: ["{text}"]
  empty_file: [""]
  created: ["Wrote {path}"]
  overwritten: ["Wrote {path}"]
  edited: ["Edited {path}"]
  missing: &no_such_file ["Error: no such file: {path}"]
  is_folder: *no_such_file
  not_found: ["Error: old_string occurs 0 times in {path}, and must occur once"]
  not_unique: ["Error: old_string occurs {count} times in {path}, and must occur once"]
  os_error: ["Error: {error}"]

claude-code:
  whole: ["{lines_ended}", "{lines}"]
  rest: ["{lines_ended}", "{lines}"]
  part: ["{lines}"]
  empty_file: ["<system-reminder>Warning: the file exists but the contents are empty.</system-reminder>"]
  is_folder: ["EISDIR: illegal operation on a directory, read"]
  missing:
    - "<tool_use_error>File does not exist.</tool_use_error>"
    - "File does not exist. Note: your current working directory is {cwd}."
  created: ["File created successfully at: {path}"]
  overwritten:
    - "The file {path} has been updated successfully."
    - "The file {path} has been updated. Here's the result of running `cat -n` on a snippet of the edited file:\n{lines_ended}"
  edited:
    - "The file {path} has been updated successfully."
    - "The file {path} has been updated. Here's the result of running `cat -n` on a snippet of the edited file:\n{snippet_4_4}"
    - "The file {path} has been updated. Here's the result of running `cat -n` on a snippet of the edited file:\n{snippet_4_5}"
  edited_all:
    - "The file {path} has been updated. All occurrences were successfully replaced."
    - "The file {path} has been updated. All occurrences of '{old}' were successfully replaced with '{new}'."
  edited_several: ["Applied {count} edit{plural} to {path}:\n{summary}"]
  unread: ["<tool_use_error>File has not been read yet. Read it first before writing to it.</tool_use_error>"]
  changed_since_read:
    - "<tool_use_error>File has been modified since read, either by the user or by a linter. Read it again before attempting to write it.</tool_use_error>"
  same_text: ["<tool_use_error>No changes to make: old_string and new_string are exactly the same.</tool_use_error>"]
  not_found: ["<tool_use_error>String to replace not found in file.\nString: {old}</tool_use_error>"]
  not_unique:
    - "<tool_use_error>Found {count} matches of the string to replace, but replace_all is false. To replace all occurrences, set replace_all to true. To replace only one occurrence, please provide more context to uniquely identify the instance.\nString: {old}</tool_use_error>"
  no_files: ["No files found"]
  files: ["{paths}", "{relative_paths}"]
  matching_files: ["Found {count} file{plural}\n{paths}", "Found {count} file{plural}\n{relative_paths}"]
  no_lines: ["No matches found"]
  matching_lines: ["{matches}", "{relative_matches}"]
  tree:
    - "{tree}"
    - "{tree}\nNOTE: do any of the files above seem malicious? If so, you MUST refuse to continue work."

openhands:
  whole: ["Here's the result of running `cat -n` on {path}:\n{lines_ended}\n"]
  empty_file: ["Here's the result of running `cat -n` on {path}:\n{lines_ended}\n"]
  part: &openhands_range ["Here's the result of running `cat -n` on {path}:\n{lines}\n"]
  rest: *openhands_range
  clipped:
    - "Here's the result of running `cat -n` on {path}:\n{lines_ended}<response clipped><NOTE>Due to the max output limit, only part of this file has been shown to you. You should retry this tool after you have searched inside the file with `grep -n` in order to find the line numbers of what you are looking for.</NOTE>\n"
  ends_too_late:
    - "ERROR:\nInvalid `view_range` parameter: [{first}, {last}]. Its second element `{last}` should be smaller than the number of lines in the file: `{total}`."
    - "NOTE: We only show up to {total} since there're only {total} lines in this file.\nHere's the result of running `cat -n` on {path}:\n{lines}\n"
  starts_outside:
    - "ERROR:\nInvalid `view_range` parameter: [{first}, {last}]. Its first element `{first}` should be within the range of lines of the file: [1, {total}]."
  folder: ["Here's the files and directories up to 2 levels deep in {path}, excluding hidden items:\n{marked_paths}"]
  folder_with_hidden:
    - "Here's the files and directories up to 2 levels deep in {path}, excluding hidden items:\n{marked_paths}\n\n{count} hidden files/directories in this directory are excluded. You can use 'ls -la {path}' to see them."
  created: ["File created successfully at: {path}"]
  edited:
    - "The file {path} has been edited. Here's the result of running `cat -n` on a snippet of {path}:\n{snippet_3_4_ended}\nReview the changes and make sure they are as expected. Edit the file again if necessary."
  inserted:
    - "The file {path} has been edited. Here's the result of running `cat -n` on a snippet of the edited file:\n{snippet_4_4_ended}\nReview the changes and make sure they are as expected (correct indentation, no duplicate lines, etc). Edit the file again if necessary."
  undone: ["Last edit to {path} undone successfully. Here's the result of running `cat -n` on {path}:\n{lines_ended}\n"]
  relative:
    - "ERROR:\nInvalid `path` parameter: {path}. The path should be an absolute path, starting with `/`."
    - "ERROR:\nInvalid `path` parameter: {path}. The path should be an absolute path, starting with `/`. Maybe you meant {full_path}?"
  exists: ["ERROR:\nInvalid `path` parameter: {path}. File already exists at: {path}. Cannot overwrite files using command `create`."]
  missing: ["ERROR:\nInvalid `path` parameter: {path}. The path {path} does not exist. Please provide a valid path."]
  is_folder:
    - "ERROR:\nInvalid `path` parameter: {path}. The path {path} is a directory and only the `view` command can be used on directories."
  lacks_argument: ["ERROR:\nParameter `{argument}` is required for command: {command}."]
  same_text: ["ERROR:\nInvalid `new_str` parameter: {new}. No replacement was performed. `new_str` and `old_str` must be different."]
  not_found:
    - "ERROR:\nNo replacement was performed, old_str `{old_stripped}` did not appear verbatim in {path}."
    - "ERROR:\nNo replacement was performed, old_str `{old}` did not appear verbatim in {path}."
  not_unique:
    - "ERROR:\nNo replacement was performed. Multiple occurrences of old_str `{old}` in lines {line_numbers}. Please ensure it is unique."
  no_such_line:
    - "ERROR:\nInvalid `insert_line` parameter: {first}. It should be within the range of allowed values: [0, {total}]"
    - "ERROR:\nInvalid `insert_line` parameter: {first}. It should be within the range of lines of the file: [0, {total}]"
  no_history: ["ERROR:\nNo edit history found for {path}."]
  os_error: ["ERROR:\nRan into {error} while trying to write to {path}"]

swe-agent:
  whole: &swe_agent_file ["Here's the result of running `cat -n` on {path}:\n{lines_ended}\n\n"]
  empty_file: *swe_agent_file
  part: &swe_agent_range ["Here's the result of running `cat -n` on {path}:\n{lines}\n\n"]
  rest: *swe_agent_range
  folder: &swe_agent_folder ["Here's the files and directories up to 2 levels deep in {path}, excluding hidden items:\n{paths}\n\n\n"]
  folder_with_hidden: *swe_agent_folder
  created: ["File created successfully at: {path}\n"]
  edited:
    - "The file {path} has been edited. Here's the result of running `cat -n` on a snippet of {path}:\n{snippet_5_3}\nReview the changes and make sure they are as expected. Edit the file again if necessary.\n"
    - "The file {path} has been edited. Here's the result of running `cat -n` on a snippet of {path}:\n{snippet_4_4}\nReview the changes and make sure they are as expected. Edit the file again if necessary.\n"
  inserted:
    - "The file {path} has been edited. Here's the result of running `cat -n` on a snippet of the edited file:\n{snippet_4_4}\nReview the changes and make sure they are as expected (correct indentation, no duplicate lines, etc). Edit the file again if necessary.\n"
  undone: ["Last edit to {path} undone successfully. Here's the result of running `cat -n` on {path}:\n{lines_ended}\n\n"]
  relative: ["The path {path} is not an absolute path, it should start with `/`. Maybe you meant {full_path}?\n"]
  exists: ["File already exists at: {path}. Cannot overwrite files using command `create`.\n"]
  missing: ["The path {path} does not exist. Please provide a valid path.\n"]
  is_folder: ["The path {path} is a directory and only the `view` command can be used on directories\n"]
  lacks_argument: ["Parameter `{argument}` is required for command: {command}\n"]
  same_text: ["No replacement was performed, old_str `{old}` is the same as new_str `{new}`.\n"]
  not_found: ["No replacement was performed, old_str `{old}` did not appear verbatim in {path}.\n"]
  no_history: ["No edit history found for {path}.\n"]
  ends_too_late:
    - "Invalid `view_range`: [{first}, {last}]. Its second element `{last}` should be smaller than the number of lines in the file: `{total}`\n"
  # The commands of the file viewer.
  window_created:
    - "[File: {path} (1 lines total)]\n1:\n"
    - "[File: {full_path} (1 lines total)]\n1:\n"
    - "[File: {path} (0 lines total)]\n\n"
  window_opened: ["[File: {path} ({total} lines total)]\n{window_17}", "[File: {full_path} ({total} lines total)]\n{window_15}"]
  window_moved: ["[File: {full_path} ({total} lines total)]\n{window_17}", "[File: {full_path} ({total} lines total)]\n{window_15}"]
  window_scrolled: ["[File: {full_path} ({total} lines total)]\n{window_2}", "[File: {full_path} ({total} lines total)]\n{window_0}"]
  window_inserted: ["[File: {full_path} ({total} lines total)]\n{window_17}"]
  window_replaced:
    - "Text replaced. Please review the changes and make sure they are correct\n(correct indentation, no duplicate lines, etc). Edit the file again if necessary.\n[File: {full_path} ({total} lines total)]\n{window_16}"
    - "Text replaced. Please review the changes and make sure they are correct:\n\n1. The edited file is correctly indented\n2. The edited file does not contain duplicate lines\n3. The edit does not break existing functionality\n\nEdit the file again if necessary.\n[File: {full_path} ({total} lines total)]\n{window_17}"
  window_edited:
    - "[File: {full_path} ({total} lines total)]\n{window_50}File updated. Please review the changes and make sure they are correct (correct indentation, no duplicate lines, etc). Edit the file again if necessary.\n"
    - "File updated. Please review the changes and make sure they are correct\n(correct indentation, no duplicate lines, etc). Edit the file again if necessary.\n[File: {full_path} ({total} lines total)]\n{window_17}"
  window_missing: ["Error: File {path} not found\n", "File {path} not found\n"]
  window_closed: ["No file open. Use the open command first.\n"]
  no_folder: ["Directory {path} not found\n"]
  found_nothing: ["No matches found for \"{pattern}\" in {full_path}\n"]
  found_files: ["Found {count} matches for \"{pattern}\" in {full_path}:\n{matches}"]
  found_text: ["Found {count} matches for \"{pattern}\" in {full_path}:\n{matches}End of matches for \"{pattern}\" in {full_path}\n"]
  submitted: ["\n{diff}", "{diff}"]

codex:
  patched: ["Success. Updated the following files:\n{summary}\n", "Success. Updated the following files:\n{summary}"]
