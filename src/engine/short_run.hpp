#pragma once

#include <array>

#include "engine/binding.hpp"
#include "reduce/float_environment.hpp"

namespace collectives::engine {

/// Runs a plan that `is_short` one operation after another, which the verifier proves cannot
/// deadlock. So it needs no account of what is ready. It neither sleeps nor reports: at a message
/// that is late or unexpected it stays blocked, until a PlanRunner takes over.
class ShortRun {
 public:
  /// `plan` and `finish` must outlive it. The rest is as in a Binding.
  [[gnu::always_inline]] ShortRun(const Plan& plan, const std::byte* in, std::byte* out,
                                  std::uint64_t hash, const reduce::Finish& finish)
      : next_(plan.operations.data()),
        end_(next_ + plan.operations.size()),
        in_(const_cast<std::byte*>(in)),
        out_(out),
        hash_(hash),
        finish_(finish) {}

  /// Returns whether the run is over. It ends unfinished at a send that has begun but takes time,
  /// which must not hold up the sends after it.
  [[gnu::always_inline]] bool advance() {
    for (; next_ != end_; ++next_) {
      if (!attempt(*next_)) return is_sending_;
    }
    return true;
  }

  [[nodiscard]] std::size_t unfinished() const { return end_ - next_; }
  [[nodiscard]] bool is_sending() const { return is_sending_; }

 private:
  [[nodiscard, gnu::always_inline]] std::byte* address_of(const Location& location) const {
    return (location.area == kInput ? in_ : out_) + location.offset;
  }

  [[gnu::always_inline]] bool attempt(const Operation& operation) {
    const Envelope envelope{hash_ + operation.step_elements,
                            operation.step_elements * operation.source_size};
    std::byte* const data = address_of(operation.pieces.front().location);
    if (operation.kind == schedule::Step::Kind::send) {
      const Progress progress = operation.channel->send(operation.peers, {envelope, data});
      if (progress == Progress::advanced) is_sending_ = true;
      return progress == Progress::done;
    }
    if (operation.kind == schedule::Step::Kind::reduce) return reduce(operation, envelope, data);

    const Operand& source = operation.operands.front();
    if (operation.kind == schedule::Step::Kind::copy) {
      copy_bytes(data, address_of(source.locations.front()), envelope.bytes);
      return true;
    }
    Envelope found;
    return source.channel->receive(source.peer, {envelope, data}, found) == Progress::done &&
           found == envelope;
  }

  [[gnu::always_inline]] bool reduce(const Operation& operation, const Envelope& envelope,
                                     std::byte* target) {
    std::array<const std::byte*, kMostShortOperands> sources;  // NOLINT(*-member-init)
    const std::byte** source = sources.data();
    Envelope found;
    for (const Operand& operand : operation.operands) {
      if (operand.channel == nullptr) {
        *source = address_of(operand.locations.front());
      } else if (operand.channel->peek(operand.peer, found, *source) != Progress::done ||
                 found != envelope) {
        return false;
      }
      ++source;
    }
    {
      const reduce::DefaultFloatEnvironment same_bits_on_every_rank;
      operation.kernel(target, sources.data(), source - sources.data(), operation.step_elements,
                       operation.last ? finish_ : kNoFinish);
    }
    for (const Operand& operand : operation.operands) {
      if (operand.channel != nullptr) operand.channel->release(operand.peer);
    }
    return true;
  }

  const Operation* next_;
  const Operation* const end_;
  std::byte* const in_;
  std::byte* const out_;
  const std::uint64_t hash_;
  const reduce::Finish& finish_;
  bool is_sending_ = false;
};

}  // namespace collectives::engine
