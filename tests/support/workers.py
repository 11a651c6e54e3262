"""A worker's main function, in a module that a fresh interpreter can import."""


def execute(code, connection):
    exec(f"import os, sys, tempfile, time\n{code}", {"connection": connection})
