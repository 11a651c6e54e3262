"""Build FMUs for all platforms, and hold each binary that can run here to the reference result.

For x86-64 Debian, with the zig extra and `apt-get install wine wine64 qemu-user libc6-arm64-cross`.
It is no test, as zig's first build for Windows takes minutes.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import fmpy
import numpy as np

from cobond_fmus.export import build
from cobond_fmus.export.compiler import find_zig, fmi_headers
from cobond_fmus.export.loading import resolve
from cobond_fmus.export.native.binary import PLATFORMS
from cobond_fmus.recipe import Recipe

RUNNERS = {
    "x86_64-linux": [],
    "aarch64-linux": ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
    "x86_64-windows": ["wine"],
}
OUTPUTS = {"CartPendulum": "theta", "Winding": "i", "SampledPID": "y"}


def main(folder):
    environment = os.environ | {"WINEPREFIX": str(folder / "wine"), "WINEDEBUG": "-all"}
    source = Path(__file__).with_name("native_host.c")
    for platform in RUNNERS:
        options = ["-target", PLATFORMS[platform][0], "-O2", "-s", f"-I{fmi_headers()}"]
        host = folder / f"{platform}.exe"
        subprocess.run([*find_zig().command, *options, source, "-o", host], check=True)
    worst = 0.0
    for name, output in OUTPUTS.items():
        fmu = build(resolve(Recipe(name)), folder, platforms=["all"])
        unpacked = Path(fmpy.extract(fmu, folder / name))
        description = fmpy.read_model_description(fmu)
        references = {v.name: v.valueReference for v in description.modelVariables}
        extra = unpacked / "extra/org.fmi-standard.fmi-ls-ref"
        inputs, result = (fmpy.read_csv(extra / f"{n}.csv") for n in ("input", "result"))
        values = [x for u in inputs.dtype.names[1:] for x in (references[u], inputs[u][0])]
        for platform, runner in RUNNERS.items():
            (library,) = (unpacked / "binaries" / platform).iterdir()
            arguments = [library, description.guid, references[output], *values]
            command = [*runner, folder / f"{platform}.exe", *map(str, arguments)]
            printed = subprocess.check_output(command, env=environment, text=True)
            gap = np.array(printed.split(), float) - result[output][1:]
            error = abs(gap).max() / abs(result[output]).max()
            worst = np.maximum(worst, error)
            print(f"{name:14}{platform:16}differs from the reference by {error:.1e}")
    subprocess.run(["wineserver", "--wait"], env=environment, check=False)
    return 0 if worst < 1e-9 else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
