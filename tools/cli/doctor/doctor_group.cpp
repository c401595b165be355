#include "doctor_group.hpp"

#include <set>

#include "base/fail.hpp"
#include "bootstrap/member_info.hpp"
#include "link_probe.hpp"

namespace collectives::cli {

DoctorGroup::DoctorGroup(net::EventLoop& loop, const bootstrap::Settings& settings,
                         Milliseconds timeout)
    : rendezvous_(loop, settings, log_), timeout_(timeout) {
  bootstrap::RendezvousResult met = meet_present(settings);
  listeners_ = std::move(met.listeners);
  std::set<std::string> domains;
  MemberId rank = -1;
  for (control::MemberInfo& info : met.infos) {
    while (std::ranges::binary_search(absent_, ++rank)) {
    }
    if (!domains.insert(info.contact.domain).second) continue;
    if (rank == settings.rank) own_index_ = static_cast<int>(hosts_.size());
    info.id = rank;
    hosts_.push_back(std::move(info));
  }
}

// The server tells all who have come the same list of those who have not. So they can number
// themselves anew, and meet again.
bootstrap::RendezvousResult DoctorGroup::meet_present(const bootstrap::Settings& settings) {
  try {
    return rendezvous_.meet(bootstrap::own_info(settings.rank, settings.size, {}), timeout_);
  } catch (const Error& error) {
    absent_ = rendezvous_.absent_ranks();
    if (absent_.empty()) throw;
    absence_ = error.what();
  }
  const auto before = std::ranges::lower_bound(absent_, settings.rank) - absent_.begin();
  return rendezvous_.meet(bootstrap::own_info(settings.rank - static_cast<int>(before),
                                              settings.size - static_cast<int>(absent_.size()), {}),
                          timeout_);
}

std::vector<std::string> DoctorGroup::all_gather(std::string message) {
  // An offer's address is whatever bytes its member gives.
  const control::MemberInfo own = bootstrap::own_info(*own_index_, static_cast<int>(hosts_.size()),
                                                      {{.address = std::move(message)}});
  std::vector<std::string> messages;
  try {
    for (const control::MemberInfo& info : rendezvous_.meet(own, timeout_ + kLongestProbe).infos) {
      messages.push_back(info.offers.at(0).address);
    }
  } catch (const Error& error) {
    std::vector<std::string> lost;
    for (const MemberId host : error.culprits()) {
      if (host < std::ssize(hosts_)) lost.push_back(name_of(host));
    }
    if (lost.empty()) throw;
    fail(ErrorCode::bootstrap, "{} stopped answering while the links were tried.",
         joined(lost, ", "));
  }
  return messages;
}

std::string DoctorGroup::name_of(int host) const {
  return format_text("{} (rank {})", hosts_[host].host, hosts_[host].id);
}

}  // namespace collectives::cli
