"""Trains a small transformer on the bytes of a text, sharded by FSDP2. A dead rank is replaced.

These two jobs end with the same digest:

collectives run -n 2 -- python language_model.py
collectives run -n 2 --spares 1 --fault kill:0@call=1000 -- python language_model.py
"""

import argparse
import hashlib
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import collectives.torch

# The GNU General Public License, by the Free Software Foundation. Debian and Ubuntu have it.
DEFAULT_TEXT = Path("/usr/share/common-licenses/GPL-3")
VOCABULARY, LENGTH, WIDTH, HEADS, LAYERS = 256, 64, 128, 4, 2


class LanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Embedding(LENGTH, WIDTH)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                WIDTH, HEADS, 4 * WIDTH, dropout=0.1, batch_first=True, norm_first=True
            )
            for _ in range(LAYERS)
        )
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, tokens: Tensor) -> Tensor:
        """The loss of predicting each token from those before it."""
        hidden = self.tokens(tokens[:, :-1]) + self.positions.weight
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH, tokens.device)
        for block in self.blocks:
            hidden = block(hidden, mask, is_causal=True)
        return nn.functional.cross_entropy(self.head(hidden).flatten(0, 1), tokens[:, 1:].flatten())


def read_sequences(path: Path) -> TensorDataset:
    try:
        text = bytearray(path.read_bytes())
    except OSError as error:
        raise SystemExit(f"{path} cannot be read: {error.strerror}. Name a text file.") from None
    if len(text) <= LENGTH:
        raise SystemExit(f"{path} must have more than {LENGTH} bytes.")
    return TensorDataset(torch.frombuffer(text, dtype=torch.uint8).unfold(0, LENGTH + 1, LENGTH))


def digest_of(model: nn.Module) -> str:
    """Of the shards of all ranks, which must all call it."""
    digest = hashlib.sha256()
    for parameter in model.parameters():
        assert isinstance(parameter, DTensor)
        digest.update(parameter.full_tensor().detach().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, nargs="?", default=DEFAULT_TEXT)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--batch", type=int, default=16, help="sequences for each rank")
    flags = parser.parse_args()
    data = read_sequences(flags.text)

    job = collectives.torch.init_job()  # A spare waits here.
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)

    torch.manual_seed(0)
    model = LanguageModel().to(device)
    for module in (*model.blocks, model):
        fully_shard(module)
    torch.manual_seed(1 + dist.get_rank())  # Each rank has its own dropout.
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, flags.steps)
    job.protect(model, optimizer, scheduler)
    batches = job.batches(DataLoader(data, flags.batch, sampler=DistributedSampler(data)))

    for step in job.steps(flags.steps):
        with step:
            (tokens,) = next(batches)
            loss = model(tokens.to(device, torch.long))
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()

            if step.number % 50 == 0 or step.number == flags.steps - 1:
                mean = loss.detach()
                dist.all_reduce(mean, dist.ReduceOp.AVG)
                if dist.get_rank() == 0:
                    print(f"step {step.number}: loss {mean:.4f}", flush=True)

    digest = digest_of(model)
    if dist.get_rank() == 0:
        print(f"done: {flags.steps} steps, digest {digest}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
