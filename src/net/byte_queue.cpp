#include "net/byte_queue.hpp"

#include <collectives/transport.hpp>

#include <algorithm>

namespace collectives::net {

std::span<std::byte> ByteQueue::block_from(std::size_t place) const {
  return std::span(*blocks_[place / kBlockBytes]).subspan(place % kBlockBytes);
}

std::span<const std::byte> ByteQueue::piece_at(std::size_t offset) const {
  const std::size_t from = begin_ + offset;
  if (from >= end_) return {};
  const auto loan = std::ranges::upper_bound(loans_, from, {}, &Loan::end);
  if (loan != loans_.end() && loan->begin <= from) return loan->bytes.subspan(from - loan->begin);
  const std::span rest = block_from(from);
  return rest.first(std::min(rest.size(), (loan == loans_.end() ? end_ : loan->begin) - from));
}

void ByteQueue::make_room(std::size_t bytes) {
  while (blocks_.size() * kBlockBytes < end_ + bytes) {
    blocks_.push_back(std::make_unique_for_overwrite<Block>());
  }
}

void ByteQueue::copy_to(std::size_t place, std::span<const std::byte> bytes) noexcept {
  while (!bytes.empty()) {
    const std::span room = block_from(place);
    const std::size_t count = std::min(room.size(), bytes.size());
    copy_bytes(room.data(), bytes.data(), count);
    bytes = bytes.subspan(count);
    place += count;
  }
}

void ByteQueue::append(std::span<const std::byte> bytes) {
  make_room(bytes.size());
  copy_to(end_, bytes);
  end_ += bytes.size();
}

void ByteQueue::borrow(std::span<const std::byte> bytes) {
  make_room(bytes.size());
  loans_.push_back({end_, bytes});
  end_ += bytes.size();
}

std::size_t ByteQueue::borrowed() const {
  std::size_t bytes = 0;
  for (const Loan& loan : loans_) bytes += loan.bytes.size();
  return bytes;
}

void ByteQueue::end_loan() noexcept {
  copy_to(loans_.back().begin, loans_.back().bytes);
  loans_.pop_back();
}

void ByteQueue::drop(std::size_t bytes) {
  begin_ += bytes;
  loans_.erase(loans_.begin(), std::ranges::upper_bound(loans_, begin_, {}, &Loan::end));
  if (!loans_.empty() && loans_.front().begin < begin_) {
    loans_.front() = {begin_, loans_.front().bytes.subspan(begin_ - loans_.front().begin)};
  }
  if (empty()) begin_ = end_ = 0;
  const std::size_t emptied = begin_ / kBlockBytes;
  if (emptied == 0) return;
  const auto block = [this](std::size_t index) {
    return blocks_.begin() + static_cast<std::ptrdiff_t>(index);
  };
  std::rotate(block(0), block(emptied), block((end_ - 1) / kBlockBytes + 1));
  begin_ -= emptied * kBlockBytes;
  end_ -= emptied * kBlockBytes;
  for (Loan& loan : loans_) loan.begin -= emptied * kBlockBytes;
}

}  // namespace collectives::net
