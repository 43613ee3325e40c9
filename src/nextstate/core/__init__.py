"""The terms that every other package shares: types, protocols, errors and small helpers."""
