"""The viewer: pages that are rendered on the server, with no script and no asset from elsewhere."""
