"""What one call of a program may use."""

SECONDS = 5.0
MEMORY = 512 * 2**20
LARGEST_MESSAGE = 64 * 2**20
"""The most characters that a call may send out of the sandbox in all: its reply, and the records that it writes."""
LONGEST_SOURCE = 2**20

TOO_SLOW = f"it ran for more than {SECONDS:g} seconds"
TOO_MUCH_MEMORY = f"it used more than {MEMORY // 2**20} MiB of memory"
TOO_LARGE = f"it produced more than {LARGEST_MESSAGE // 2**20} MiB of data"
