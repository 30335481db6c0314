"""The operators, each beside its derivative. Most are composed from a few primitives."""
