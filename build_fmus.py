"""Build the whole library as FMI 3 FMUs, into build/fmus/{python,native}/NAME.fmu."""

import argparse
import shutil
import sys
from pathlib import Path

from cobond_fmus import BuildError, library
from cobond_fmus.export.cache import cached_fmus
from cobond_fmus.export.compiler import find_compiler
from cobond_fmus.recipe import Recipe


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these components")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "build" / "fmus")
    arguments = parser.parse_args()
    if unknown := sorted(set(arguments.names) - set(library.NAMES)):
        parser.error(f"the library has no {', '.join(unknown)}")
    recipes = [Recipe(name) for name in arguments.names or library.NAMES]
    for backend in ("python", "native"):
        if backend == "native" and find_compiler() is None:
            print("No native FMUs, for want of a C compiler: pip install 'cobond[zig]'")
            continue
        folder = arguments.out / backend
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for fmu in cached_fmus(recipes, backend):
                shutil.copyfile(fmu, folder / fmu.name)
        except (BuildError, OSError) as error:
            print(error, file=sys.stderr)
            return 2
        print(f"{len(recipes)} FMUs in {folder}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
