"""`cobond schema`."""

import json


def command() -> None:
    """Print the JSON Schema of scenario files, for editors.

    \b
    Example:
      cobond schema > scenario.schema.json
    """
    from cobond.scenario.schema import json_schema

    print(json.dumps(json_schema(), indent=2))
