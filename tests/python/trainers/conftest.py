import os

os.environ.update(
    ACCELERATE_BYPASS_DEVICE_MAP="true",  # Or its DDP needs a GPU for each rank.
    DS_ACCELERATOR="cuda" if os.environ.get("TEST_DEVICE") == "cuda" else "cpu",
    DS_BUILD_OPS="0",
    HF_HUB_DISABLE_TELEMETRY="1",
    MASTER_ADDR="127.0.0.1",
    TOKENIZERS_PARALLELISM="false",
    TORCHFT_USE_OTEL="false",
)
