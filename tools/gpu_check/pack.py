"""Packs all that the check needs into one archive: python -m gpu_check.pack BUILD NATIVE ARCHIVE.

NATIVE is the Python package's native module. scripts/package builds both, and then runs this.
"""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from .trials import NCCL_LAYER, TRAINER_ON_STAND_IN

ROOT = Path(__file__).resolve().parents[2]
MOST_BYTES = 50 * 2**20

PROGRAMS = (
    "collectives collectives-bench collectives-device-bench train_cuda "
    "device_kernels_test device_test device_faults_test device_chaos_test "
    "training_device_test nccl_test nccl_on_cuda_test"
)
NEEDED = [f"bin/{name}" for name in PROGRAMS.split()]
NEEDED += ["lib/libcollectives.so.0", "lib/collectives/cuda.so", NCCL_LAYER]
NEEDED += ["tests/libcollectives_stand_in.so", TRAINER_ON_STAND_IN]
NCCL_PEER = "lib/collectives/bench-nccl.so"

# Every system has the first of these, and torch needs the system's own. The driver and NCCL must be
# those of the machine too.
NOT_CARRIED = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|cuda|nccl))\.so")


def libraries_of(binary: Path) -> dict[str, Path]:
    """By soname, those that another machine may lack."""
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
    found = re.findall(r"(?m)^\s*(\S+) => (/.*) \(0x", listing)
    return {name: Path(path) for name, path in found if not NOT_CARRIED.match(name)}


def gather(build: Path, native: Path, folder: Path) -> None:
    """Lays the files out as in a checkout, where the check's defaults find them."""
    binaries = {name: build / name for name in NEEDED}
    if missing := [name for name, path in binaries.items() if not path.exists()]:
        sys.exit(f"gpu-check: {build} lacks {', '.join(missing)}. They need the CUDA Toolkit.")
    if (build / NCCL_PEER).exists():
        binaries[NCCL_PEER] = build / NCCL_PEER
    else:
        print("gpu-check: the build has no module for NCCL, so its claims will not run.")
    binaries[f"python/collectives/{native.name}"] = native
    for binary in list(binaries.values()):
        for name, path in libraries_of(binary).items():
            if not any(known.endswith(f"/{name}") for known in binaries):
                binaries[f"lib/{name}"] = path

    caches = shutil.ignore_patterns("__pycache__")
    packed = folder / "build/test"
    shutil.copytree(ROOT / "tools/gpu_check", folder / "tools/gpu_check", ignore=caches)
    shutil.copytree(ROOT / "python/collectives", packed / "python/collectives", ignore=caches)
    (folder / "scripts").mkdir()
    shutil.copy(ROOT / "scripts/gpu-check", folder / "scripts")
    shutil.copy(ROOT / "docs/gpu-check.md", folder)
    for name, path in binaries.items():
        (packed / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, packed / name)


def write_archive(folder: Path, archive: Path, most_bytes: int = MOST_BYTES) -> None:
    with tarfile.open(archive, "w:gz", compresslevel=6) as file:
        file.add(folder, "gpu-check")
    size = archive.stat().st_size
    if size >= most_bytes:
        archive.unlink()
        sys.exit(f"gpu-check: the pack has {size} bytes, and must have under {most_bytes}.")
    print(f"{archive} has {size / 2**20:.1f} MiB.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        gather(Path(sys.argv[1]), Path(sys.argv[2]), Path(temporary, "pack"))
        write_archive(Path(temporary, "pack"), Path(sys.argv[3]))
