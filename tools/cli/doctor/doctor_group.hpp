// The doctors of one launch, one for each host. They talk only through the rendezvous, since the
// links between them are what is in doubt.
#pragma once

#include "bootstrap/rendezvous.hpp"

namespace collectives::cli {

class DoctorGroup {
 public:
  /// Meets the other ranks, and goes on without those that have not come within `timeout`. Throws
  /// `bootstrap` if this one cannot meet them.
  DoctorGroup(net::EventLoop& loop, const bootstrap::Settings& settings, Milliseconds timeout);

  /// The lowest rank of each host, in order.
  [[nodiscard]] const std::vector<control::MemberInfo>& hosts() const { return hosts_; }

  /// This process's place among those. Empty if another rank stands for its host.
  [[nodiscard]] std::optional<int> own_index() const { return own_index_; }

  /// Names the ranks that have not come. Empty if all have.
  [[nodiscard]] const std::string& absence() const { return absence_; }

  /// At which this process's contact in hosts() points.
  std::vector<Descriptor> take_listeners() { return std::move(listeners_); }

  /// Returns every host's message once all have given theirs, and runs the loop meanwhile. Throws
  /// `bootstrap` with the name of a host that has not.
  std::vector<std::string> all_gather(std::string message);

  /// Such as "node7 (rank 56)".
  [[nodiscard]] std::string name_of(int host) const;

 private:
  bootstrap::RendezvousResult meet_present(const bootstrap::Settings& settings);

  Log log_;
  bootstrap::Rendezvous rendezvous_;
  Milliseconds timeout_;
  std::vector<MemberId> absent_;
  std::string absence_;
  std::vector<control::MemberInfo> hosts_;
  std::optional<int> own_index_;
  std::vector<Descriptor> listeners_;
};

}  // namespace collectives::cli
