"""From recordings to a better world: the report of a check, the brief, and the authoring loop."""
