"""The tests share one build cache, apart from the user's own."""

import os
import tempfile
from pathlib import Path

os.environ.setdefault("COBOND_CACHE", str(Path(tempfile.gettempdir()) / "cobond-test-cache"))
