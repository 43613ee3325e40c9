"""The viewer: pages that are rendered on the server, and load nothing from elsewhere."""
