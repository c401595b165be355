// Reductions that send their result in the pass that computes it.
#pragma once

#include "schedule/schedule.hpp"

namespace collectives::schedule {

/// A step's part in fused reductions. They are shortcuts, which the executor takes where a channel
/// offers memory for them, and which change no result.
struct Fusion {
  static constexpr int kNone = -1;

  /// Of a reduction: the later step that sends its result.
  int send = kNone;

  /// That send goes only to peers whose messages the reduction reads.
  bool is_reply = false;

  /// Of a send to one peer: the later step that receives the reply, if the peer makes one. The peer
  /// may write that step's range while it reads the message.
  int reply = kNone;
};

/// By step.
std::vector<Fusion> find_fusions(const Schedule& schedule, Collective collective,
                                 const std::vector<std::vector<int>>& dependencies);

}  // namespace collectives::schedule
