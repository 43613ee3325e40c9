"""Every system of the benchmark."""

from benchmarks.systems import (
    bfcl_files,
    bfcl_messages,
    bfcl_posting,
    bfcl_tickets,
    bfcl_trading,
    filesystem,
    git,
    json_server,
    made_up,
    memory,
    sqlite,
    tau2,
)

THIRD_PARTY = [
    tau2.RETAIL,
    tau2.AIRLINE,
    bfcl_tickets.SYSTEM,
    bfcl_messages.SYSTEM,
    bfcl_posting.SYSTEM,
    bfcl_files.SYSTEM,
    bfcl_trading.SYSTEM,
    filesystem.SYSTEM,
    memory.SYSTEM,
    sqlite.SYSTEM,
    git.SYSTEM,
    json_server.SYSTEM,
]
SYSTEMS = {system.name: system for system in [*THIRD_PARTY, *made_up.SYSTEMS]}
