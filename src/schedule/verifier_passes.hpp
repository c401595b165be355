// The parts of the verifier, in the order that they run. Each relies on those before it, and throws
// Error at a fault.
#pragma once

#include "schedule/step_graph.hpp"
#include "schedule/step_text.hpp"
#include "schedule/verifier.hpp"

namespace collectives::schedule::verifier {

/// The call under proof. It works out the buffers apart from the builder, to catch its mistakes.
class Call {
 public:
  Call(std::span<const Shape> shapes, std::span<const Schedule> schedules);

  [[nodiscard]] int size() const { return static_cast<int>(shapes_.size()); }
  [[nodiscard]] Collective collective() const { return shapes_.front().collective; }
  [[nodiscard]] const Shape& shape(int rank) const { return shapes_[rank]; }
  [[nodiscard]] std::span<const Schedule> schedules() const { return schedules_; }
  [[nodiscard]] const Step& step(StepId id) const { return schedules_[id.rank].steps[id.step]; }

  /// How many blocks the whole is cut into.
  [[nodiscard]] int parts() const { return parts_; }

  /// Where `block` lies in that rank's input or output, if it does.
  [[nodiscard]] std::optional<Block> place(int rank, Space space, int block) const;

  [[noreturn]] void reject(StepId id, const std::string& fault) const {
    reject_step(schedules_, id.rank, id.step, fault);
  }

 private:
  std::span<const Shape> shapes_;
  std::span<const Schedule> schedules_;
  int parts_;
};

using Dependencies = std::vector<std::vector<int>>;

/// Whether `later` depends on `earlier`, directly or not.
bool follows(const Dependencies& dependencies, int later, int earlier);

/// Each step is well formed, and names only memory that it may.
void check_steps(const Call& call);

/// The two ends of each message agree on counts and type.
void check_messages(const Call& call, std::span<const Message> messages);

/// Any two steps of `rank` that conflict over a range are ordered by `dependencies`.
void check_conflicts(const Call& call, int rank, const Dependencies& dependencies);

/// No run deadlocks. Returns the steps in the order of one run.
std::vector<StepId> check_progress(const Call& call, std::span<const Message> messages,
                                   std::span<const Dependencies> dependencies);

/// Whatever overwrites the range of one of the lasting_sends() follows every receive of it.
void check_lasting_sends(const Call& call, std::span<const Message> messages,
                         std::span<const Dependencies> dependencies);

/// A fused reduction sends its own result, and a reply is written only where and when it may be.
void check_fusions(const Call& call, std::span<const Message> messages,
                   std::span<const Dependencies> dependencies,
                   std::span<const std::vector<Fusion>> fusions);

/// No rank can leave a barrier before all have entered it.
void check_barrier(const Call& call, std::span<const Message> messages,
                   std::span<const Dependencies> dependencies, std::span<const StepId> order);

/// Run on symbols, the steps leave the right result in every output. As conflicts are ordered, one
/// run stands for all.
void check_values(const Call& call, std::span<const Message> messages,
                  std::span<const StepId> order, bool rank_order);

}  // namespace collectives::schedule::verifier
