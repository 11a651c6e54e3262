"""The tests share one build cache, apart from the user's own."""

import os
import tempfile
from pathlib import Path

# Tests start many Python processes, which would each compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ.setdefault("COBOND_CACHE", str(Path(tempfile.gettempdir()) / "cobond-test-cache"))
