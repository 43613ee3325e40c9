"""Tables of records whose fields are known, unseen or invalidated, over exports and recorded facts."""
