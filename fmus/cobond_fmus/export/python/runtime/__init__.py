"""The FMI layer inside a Python FMU. It may import only what `files.py` packs with it."""
