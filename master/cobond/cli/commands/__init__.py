"""The commands. `cobond.cli.app` lists them."""
