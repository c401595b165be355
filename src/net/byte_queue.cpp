#include "net/byte_queue.hpp"

#include <collectives/transport.hpp>

#include <algorithm>

namespace collectives::net {

std::span<const std::byte> ByteQueue::piece_at(std::size_t offset) const {
  const std::size_t from = begin_ + offset;
  if (from >= end_) return {};
  const std::span rest = std::span(*blocks_[from / kBlockBytes]).subspan(from % kBlockBytes);
  return rest.first(std::min(rest.size(), end_ - from));
}

void ByteQueue::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    if (end_ == blocks_.size() * kBlockBytes) {
      blocks_.push_back(std::make_unique_for_overwrite<Block>());
    }
    const std::span room = std::span(*blocks_[end_ / kBlockBytes]).subspan(end_ % kBlockBytes);
    const std::size_t count = std::min(room.size(), bytes.size());
    copy_bytes(room.data(), bytes.data(), count);
    bytes = bytes.subspan(count);
    end_ += count;
  }
}

void ByteQueue::drop(std::size_t bytes) {
  begin_ += bytes;
  if (empty()) begin_ = end_ = 0;
  const std::size_t emptied = begin_ / kBlockBytes;
  if (emptied == 0) return;
  const auto block = [this](std::size_t index) {
    return blocks_.begin() + static_cast<std::ptrdiff_t>(index);
  };
  std::rotate(block(0), block(emptied), block((end_ - 1) / kBlockBytes + 1));
  begin_ -= emptied * kBlockBytes;
  end_ -= emptied * kBlockBytes;
}

}  // namespace collectives::net
