"""The vocabulary that every stage shares. Imports nothing else from the project."""
