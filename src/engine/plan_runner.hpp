#pragma once

#include <array>

#include "engine/binding.hpp"
#include "engine/waitable.hpp"

namespace collectives::engine {

/// Runs any plan, one pass after another, without ever blocking. Within a pass each operation runs
/// as soon as those before it have, so sending, reducing and receiving overlap.
class PlanRunner final : public Waitable {
 public:
  /// The plan must outlive the run, and the last run must be over.
  [[gnu::always_inline]] void start(const Plan& plan, const Binding& binding) {
    if (plan.operations.size() > room_.operations || plan.most_operands > room_.operands ||
        plan.scratch_bytes > room_.scratch_bytes) [[unlikely]] {
      make_room(plan);
    }
    plan_ = &plan;
    // Field by field: a wide load of what was just stored in narrow pieces stalls.
    binding_.hash = binding.hash;
    binding_.finish.scale = binding.finish.scale;
    binding_.finish.divisor = binding.finish.divisor;
    binding_.backup = binding.backup;
    areas_[kInput] = const_cast<std::byte*>(binding.in);
    areas_[kOutput] = binding.out;
    start_pass(0);
  }

  /// Does all that can be done now, up to the end of a pass. Returns `done` when the run is over.
  Progress advance();

  /// Just after start(): the first `count` operations have been run already, by a ShortRun.
  void skip(std::size_t count);

  [[nodiscard]] const Plan& plan() const { return *plan_; }

  bool read_ahead() override;
  std::vector<int> watch(Sleeper& sleeper) override;

 private:
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };

  void make_room(const Plan& plan);

  [[gnu::always_inline]] void start_pass(std::size_t pass) {
    pass_ = pass;
    skipped_ = pass * plan_->pass_elements;
    unfinished_ = plan_->operations.size();
    // The bits of the last pass are all clear, and its counts have restored themselves.
    for (std::size_t word = 0; word < plan_->first_ready.size(); ++word)
      ready_[word] |= plan_->first_ready[word];
    if (binding_.backup != nullptr) back_up_pass();
  }
  void back_up_pass();
  bool are_readers_done();

  void finish(std::size_t index);
  Progress attempt(const Operation& operation);
  [[nodiscard]] Outgoing message_of(const Operation& send, const Envelope& envelope) const;
  Progress send(const Operation& operation, const Envelope& envelope);
  Progress send_packed(const Operation& operation, const Envelope& envelope);
  Progress combine(const Operation& operation, const Envelope& envelope);
  void write_pieces(const Operation& operation, std::span<const Destination> others);
  void reduce_in_tiles(const Operation& operation, const reduce::Finish& finish, std::byte* target,
                       std::size_t elements, std::span<const Destination> others);
  [[nodiscard]] const Operation* fusable_send(const Operation& reduction) const;
  Progress note_mismatch_in(const Operation& operation, int peer, const Envelope& found);

  // In this pass.
  [[nodiscard]] std::size_t elements_of(const Piece& piece) const {
    return plan_->elements_of(piece, skipped_);
  }
  [[nodiscard]] std::byte* address_of(const Location& location) const {
    return areas_[location.area] + location.offset + pass_ * location.stride;
  }

  const Plan* plan_ = nullptr;
  Binding binding_;
  reduce::Finish scaled_finish_;
  std::array<std::byte*, kAreaCount> areas_{};

  std::size_t pass_ = 0;
  std::size_t skipped_ = 0;  // Elements of each block that earlier passes have done.
  std::size_t unfinished_ = 0;
  bool has_fused_ = false;  // The last operation has made its fused send too.

  // These only ever grow, so that a repeated call allocates nothing.
  struct {
    std::size_t operations = 0;
    std::size_t operands = 0;
    std::size_t scratch_bytes = 0;
  } room_;
  std::vector<int> finished_predecessors_;
  std::vector<std::uint64_t> ready_;
  std::vector<std::uint8_t> packed_;  // By operation: its pieces are in its staging memory.
  std::vector<const std::byte*> sources_;
  std::vector<Line> scratch_;
  std::vector<Line> tile_;
};

}  // namespace collectives::engine
