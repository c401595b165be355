import os

from replacing_jobs import DEVICE

os.environ.update(
    DS_ACCELERATOR=DEVICE,
    DS_BUILD_OPS="0",
    HF_HUB_DISABLE_TELEMETRY="1",
    MASTER_ADDR="127.0.0.1",
    TOKENIZERS_PARALLELISM="false",
    TORCHFT_USE_OTEL="false",
)
if DEVICE == "cuda":
    os.environ.update(ACCELERATE_BYPASS_DEVICE_MAP="true")  # Or its DDP needs a GPU for each rank.
