"""More scenarios from a few: other values, other records, several tasks in one, and faults."""
