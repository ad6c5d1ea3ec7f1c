"""Where points come from: topics, queries and the warm start."""
