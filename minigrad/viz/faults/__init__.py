"""What `diagnose` looks for. Each module reads a Graph, and yields Findings of its own kinds."""
