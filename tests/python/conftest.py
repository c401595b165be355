import os

import pytest

# All traffic stays on loopback. One thread each, since ranks are forked from this process.
for name in [name for name in os.environ if name.startswith("COLLECTIVES_")]:
    del os.environ[name]
os.environ.update(COLLECTIVES_INTERFACE="lo", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
# Asking torch whether there is a GPU must not start CUDA, which a fork cannot use.
os.environ.update(PYTORCH_NVML_BASED_CUDA_CHECK="1")
if os.environ.get("TEST_DEVICE") == "cuda":
    os.environ.update(COLLECTIVES_FUSED="always")  # As if each rank had a GPU of its own.

pytest.register_assert_rewrite("jobs")
