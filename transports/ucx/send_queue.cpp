#include "send_queue.hpp"

namespace collectives::ucx {

void post(Operation& operation, ucp_ep_h endpoint, const Header& header, const std::byte* data,
          std::size_t bytes, Manner manner) {
  const ucp_request_param_t parameters{
      .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
      .flags = manner == Manner::eager ? UCP_AM_SEND_FLAG_EAGER : UCP_AM_SEND_FLAG_RNDV,
      .memory_type = UCS_MEMORY_TYPE_HOST};
  operation.start(ucp_am_send_nbx(endpoint, kActiveMessageId, &header, sizeof header, data, bytes,
                                  &parameters));
}

void SendQueue::start(ucp_ep_h endpoint, const Header& header, const std::byte* data,
                      std::size_t bytes, Manner manner) {
  Slot& slot = slots_[started_ % kCreditMessages];
  if (manner == Manner::staged) {
    slot.staging = buffers_.take(bytes);
    if (data != nullptr) {
      copy_bytes(slot.staging.data(), data, bytes);
    } else {
      std::ranges::fill(slot.staging, std::byte{0});
    }
    data = slot.staging.data();
  }
  slot.manner = manner;
  slot.bytes = bytes;
  slot.header = header;
  ++started_;
  uncredited_bytes_ += bytes;
  if (manner == Manner::in_place) ++lent_;
  if (manner != Manner::by_socket) post(slot.operation, endpoint, slot.header, data, bytes, manner);
}

SendQueue::News SendQueue::poll_unfinished() {
  News news;
  for (std::uint64_t number = finished_; number < started_; ++number) {
    Slot& slot = slots_[number % kCreditMessages];
    news.any |= slot.operation.poll();
    if (slot.operation.status() != UCS_OK) news.error = slot.operation.status();
    if (number != finished_ || !has_finished(number)) continue;
    ++finished_;
    buffers_.give_back(slot.staging);
    if (slot.manner != Manner::in_place) continue;
    --lent_;
    news.needs_confirming = true;
  }
  return news;
}

// A peer that has released a message may be gone before UCX learns that it arrived.
bool SendQueue::has_finished(std::uint64_t number) const {
  const Operation& operation = slots_[number % kCreditMessages].operation;
  return operation.has_succeeded() || (!operation.is_under_way() && number < credited_);
}

bool SendQueue::take_credit(std::uint64_t released) {
  const std::uint64_t before = credited_;
  for (; credited_ < std::min(released, started_); ++credited_) {
    uncredited_bytes_ -= slots_[credited_ % kCreditMessages].bytes;
  }
  return credited_ != before;
}

bool SendQueue::is_last_done() const {
  const Slot& slot = slots_[(started_ - 1) % kCreditMessages];
  if (slot.manner == Manner::staged) return slot.operation.status() == UCS_OK;
  // The receiver must be told of one in place, and is told only of those without a gap.
  return slot.manner == Manner::in_place ? finished_ == started_ : has_finished(started_ - 1);
}

bool SendQueue::holds_callers_memory() const {
  return std::ranges::any_of(slots_, [](const Slot& slot) {
    return slot.operation.is_under_way() && slot.manner != Manner::staged;
  });
}

bool SendQueue::is_under_way() const {
  return std::ranges::any_of(slots_,
                             [](const Slot& slot) { return slot.operation.is_under_way(); });
}

void SendQueue::abandon() {
  for (Slot& slot : slots_) slot.operation.drop();
}

}  // namespace collectives::ucx
