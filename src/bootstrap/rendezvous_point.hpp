#pragma once

#include <memory>

#include "bootstrap/rendezvous_address.hpp"
#include "net/listeners.hpp"

namespace collectives::bootstrap {

/// The socket or directory behind a rendezvous address. Whichever process claims it first serves
/// the others there, whatever its rank. The claim ends with the process, so a job that was killed
/// is not in the way of the next.
class RendezvousPoint {
 public:
  static std::unique_ptr<RendezvousPoint> open(const RendezvousAddress& address,
                                               const std::string& network_interface);

  /// A reserved port, which any process of the contact's host may claim.
  static std::unique_ptr<RendezvousPoint> open(const Contact& contact,
                                               const std::string& network_interface);

  RendezvousPoint() = default;
  RendezvousPoint(const RendezvousPoint&) = delete;
  RendezvousPoint& operator=(const RendezvousPoint&) = delete;
  virtual ~RendezvousPoint() = default;

  /// The listeners to serve on; none if another process has the claim, or this one cannot.
  virtual std::vector<Descriptor> claim() = 0;

  /// The same for a member of a running job, when the holder may be a former member that is stopped
  /// and has not let go. One member of each host tries, and one of those `leads_job`.
  virtual std::vector<Descriptor> take_over(bool /*leads_job*/) { return claim(); }

  /// Whether another process has taken over this one's claim.
  [[nodiscard]] virtual bool was_taken_over() const { return false; }

  /// Ends a claim, apart from its listeners.
  virtual void release() noexcept {}

  /// Whether a claim has more to it than its listeners.
  [[nodiscard]] virtual bool has_files() const { return false; }

  /// Where the server may be. None while that is unknown.
  virtual std::vector<net::Endpoint> server() = 0;

  /// Whether the rendezvous has a name that has not resolved so far.
  [[nodiscard]] virtual bool awaits_name() { return false; }

  /// Whether its name now leads to another host than these earlier results of server().
  [[nodiscard]] virtual bool has_moved_from(const std::vector<net::Endpoint>& /*earlier*/) {
    return false;
  }

  /// Why server() may be empty.
  [[nodiscard]] virtual std::string why_unknown() const = 0;

  /// From where a member that meets here must be reachable. Asked once server() is known.
  virtual net::Reachability reachability() = 0;
};

}  // namespace collectives::bootstrap
