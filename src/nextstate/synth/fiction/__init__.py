"""Fictional search worlds: a database, pages written from it, and questions written backwards from SQL."""
