"""Real Gitea, against a world made from its OpenAPI file and `nextstate explore`."""
