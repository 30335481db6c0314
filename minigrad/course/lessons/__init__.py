"""The exercises of the course, one module a lesson. Spoilers: the solutions are here."""
