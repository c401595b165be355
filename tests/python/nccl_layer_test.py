"""The package's NCCL layer against the installed torch."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest


def folder_of(package: str) -> Path:
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return Path(spec.origin).parent


def symbols_of(kind: str, *files: Path) -> set[str]:
    listing = subprocess.check_output(
        ["nm", "--dynamic", "--just-symbols", kind, *files], text=True
    )
    return {name for name in listing.split() if name.startswith(("nccl", "pnccl"))}


LAYER = folder_of("collectives") / "lib/collectives/libcollectives_nccl.so"
TORCH = folder_of("torch") / "lib"

pytestmark = pytest.mark.skipif(
    not (TORCH / "libtorch_cuda.so").exists(), reason="this torch was built without CUDA"
)


def test_it_exports_all_that_torch_imports() -> None:
    imported = symbols_of("--undefined-only", *TORCH.glob("libtorch*.so"))
    assert "ncclAllReduce" in imported
    assert imported - symbols_of("--defined-only", LAYER) == set()


@pytest.mark.long
def test_preloaded_it_comes_before_the_nccl_that_torch_brings() -> None:
    script = "import torch; print(torch.cuda.nccl.unique_id().rstrip(bytes(1)).decode())"
    variables = {"LD_PRELOAD": str(LAYER), "NCCL_SOCKET_IFNAME": "lo", "NCCL_RAS_ENABLE": "0"}
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | variables)
    assert output.startswith(b"collectives ") and b" tcp://127.0.0.1:" in output
