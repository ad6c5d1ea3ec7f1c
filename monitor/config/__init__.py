"""Settings: the sections of the YAML file, and the loader."""
