#include "receive_queue.hpp"

namespace collectives::ucx {
namespace {

// Up to here, a copy costs less than borrowing from UCX.
constexpr std::size_t kAlwaysCopiedBytes = 256;

constexpr std::uintptr_t kAlignment = 8;

}  // namespace

bool ReceiveQueue::put(const Header& header, const void* data, std::size_t bytes, Payload payload) {
  Slot& slot = slots_[header.number % kCreditMessages];
  if (header.number - released_ >= kCreditMessages || slot.is_filled || bytes > kWindowBytes) {
    return false;
  }
  slot.envelope = {header.stamp, bytes};
  slot.is_remote = payload == Payload::remote;
  slot.needs_confirmation = header.kind == Header::Kind::in_place;
  if (slot.is_remote || (payload == Payload::kept && bytes > kAlwaysCopiedBytes)) {
    slot.lent = const_cast<void*>(data);
  } else if (bytes != 0) {
    copy_bytes(make_room(slot), static_cast<const std::byte*>(data), bytes);
  }
  slot.is_filled = true;
  if (slot.is_remote) ++remote_;
  while (arrived_ - released_ < kCreditMessages && slots_[arrived_ % kCreditMessages].is_filled) {
    ++arrived_;
  }
  return slot.lent != nullptr;
}

Progress ReceiveQueue::peek(Envelope& envelope, const std::byte*& data) {
  Slot& slot = next();
  // The later messages come while the caller works on this one.
  const bool has_started = fetch_ahead();
  if (!is_ready()) return has_started ? Progress::advanced : Progress::blocked;
  if (reinterpret_cast<std::uintptr_t>(slot.lent) % kAlignment != 0) {
    copy_bytes(make_room(slot), static_cast<const std::byte*>(slot.lent), slot.envelope.bytes);
    give_back(slot);
  }
  envelope = slot.envelope;
  data = slot.lent != nullptr ? static_cast<const std::byte*>(slot.lent) : slot.copy.data();
  return Progress::done;
}

Progress ReceiveQueue::receive(const Incoming& into, Envelope& found) {
  Slot& slot = next();
  if (!slot.is_filled) return Progress::blocked;
  found = slot.envelope;
  if (found != into.expected) return Progress::done;
  if (slot.is_remote) {
    direct_ = true;
    start_fetch(slot, into.data);
    return Progress::advanced;
  }
  if (!is_ready()) return Progress::blocked;
  if (!direct_ && found.bytes != 0) {
    const void* data = slot.lent != nullptr ? slot.lent : slot.copy.data();
    copy_bytes(into.data, static_cast<const std::byte*>(data), found.bytes, into.stores);
  }
  return Progress::done;
}

bool ReceiveQueue::fetch_ahead() {
  const int before = remote_;
  for (std::uint64_t number = released_; remote_ != 0 && number < arrived_; ++number) {
    Slot& slot = slots_[number % kCreditMessages];
    if (slot.is_remote) start_fetch(slot, make_room(slot));
  }
  return remote_ != before;
}

bool ReceiveQueue::poll_fetches() {
  const int before = fetching_;
  for (std::uint64_t number = released_; number < arrived_; ++number) {
    Operation& fetch = slots_[number % kCreditMessages].fetch;
    if (!fetch.poll()) continue;
    --fetching_;
    if (fetch.status() != UCS_OK) error_ = fetch.status();
  }
  return fetching_ != before;
}

std::size_t ReceiveQueue::release() {
  Slot& slot = next();
  give_back(slot);
  buffers_.give_back(slot.copy);
  slot.is_filled = false;
  direct_ = false;
  ++released_;
  return slot.envelope.bytes;
}

bool ReceiveQueue::is_ready() const {
  const Slot& slot = next();
  return slot.is_filled && !slot.is_remote && slot.fetch.has_succeeded() &&
         (!slot.needs_confirmation || confirmed_ > released_);
}

bool ReceiveQueue::has_fetched(std::uint64_t count) const {
  return arrived_ >= count && remote_ == 0 && fetching_ == 0;
}

void ReceiveQueue::clear() {
  for (Slot& slot : slots_) give_back(slot);
}

void ReceiveQueue::abandon() {
  for (Slot& slot : slots_) slot.fetch.drop();
}

std::byte* ReceiveQueue::make_room(Slot& slot) {
  if (slot.copy.empty()) slot.copy = buffers_.take(slot.envelope.bytes);
  return slot.copy.data();
}

void ReceiveQueue::start_fetch(Slot& slot, std::byte* into) {
  const ucp_request_param_t parameters{.op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                       .memory_type = UCS_MEMORY_TYPE_HOST};
  slot.is_remote = false;
  --remote_;
  slot.fetch.start(ucp_am_recv_data_nbx(worker_, std::exchange(slot.lent, nullptr), into,
                                        slot.envelope.bytes, &parameters));
  if (slot.fetch.is_under_way()) ++fetching_;
  if (slot.fetch.status() != UCS_OK) error_ = slot.fetch.status();
}

void ReceiveQueue::give_back(Slot& slot) {
  if (slot.lent != nullptr) ucp_am_data_release(worker_, std::exchange(slot.lent, nullptr));
}

}  // namespace collectives::ucx
