#include "control/thread/stream_table.hpp"

#include "net/listeners.hpp"

namespace collectives::control {

StreamTable::StreamTable(net::EventLoop& loop, net::Reconnector::Route route,
                         std::shared_ptr<const Roster> roster, Milliseconds timeout,
                         Handlers handlers)
    : loop_(loop),
      route_(std::move(route)),
      roster_(std::move(roster)),
      timeout_(timeout),
      handlers_(std::move(handlers)),
      forgetting_(loop) {}

const net::Reconnector* StreamTable::find(const ConnectionId& id) const {
  const auto found = entries_.find(id);
  return found != entries_.end() ? found->second.reconnector.get() : nullptr;
}

std::shared_ptr<net::Reconnector> StreamTable::claim(const ConnectionId& id) {
  Entry& entry = entry_for(id);
  entry.is_claimed = true;
  entry.reconnector->connect();
  return entry.reconnector;
}

void StreamTable::accept(const ConnectionId& id, net::Session session) {
  entry_for(id).reconnector->adopt(std::move(session), net::Role::acceptor);
}

StreamTable::Entry& StreamTable::entry_for(const ConnectionId& id) {
  if (const auto found = entries_.find(id); found != entries_.end()) return found->second;
  const MemberId peer = id.peer;
  net::Reconnector::Route route = route_;
  route.purpose = {route_.purpose.job, route_.purpose.from, peer, id.group, id.channel};
  route.endpoints = [this, peer] { return endpoints_of(peer); };
  return entries_[id] = {net::Reconnector::make(
             loop_, std::move(route), timeout_,
             {[this, peer] { handlers_.on_heard(peer); },
              [this, peer] { handlers_.on_damaged(peer); },
              [this, peer](const std::string& cause) { handlers_.on_resumed(peer, cause); },
              [this] { forget_soon(); }})};
}

/// A newcomer may call before this member has heard of it.
std::vector<net::Endpoint> StreamTable::endpoints_of(MemberId peer) const {
  if (!roster_->contains(peer)) return {};
  return net::endpoints_of((*roster_)[peer].contact, SocketKind::network,
                           (*roster_)[route_.purpose.from].contact.domain);
}

void StreamTable::retire(std::uint64_t group, bool must_deliver) {
  for (auto entry = entries_.lower_bound({group, 0, 0});
       entry != entries_.end() && entry->first.group == group; ++entry) {
    entry->second.is_retired = true;
    entry->second.must_deliver = must_deliver;
    if (!entry->second.is_claimed) entry->second.reconnector->stream()->close();
  }
  forget_soon();
}

void StreamTable::set_roster(std::shared_ptr<const Roster> roster, const std::set<MemberId>& left) {
  for (auto& [id, entry] : entries_) {
    if (!roster_->contains(id.peer) || roster->contains(id.peer)) continue;
    entry.is_retired |= entry.is_claimed || !left.contains(id.peer);
    entry.reconnector->end("the peer is no longer in the job");
  }
  roster_ = std::move(roster);
  forget_soon();
}

/// Until its group is retired, one that has ended tells a peer that dials so.
void StreamTable::forget_soon() {
  forgetting_.set(Clock::duration::zero(), [this] {
    std::erase_if(entries_, [](const auto& entry) {
      return entry.second.is_retired && entry.second.reconnector->has_ended();
    });
  });
}

bool StreamTable::finish_deliveries() {
  bool has_delivered = true;
  for (auto& [id, entry] : entries_) {
    if (!entry.must_deliver || entry.reconnector->has_ended()) continue;
    entry.reconnector->stream()->close();
    has_delivered = false;
  }
  return has_delivered;
}

bool StreamTable::have_control_links_ended() const {
  return std::ranges::all_of(entries_, [](const auto& entry) {
    return entry.first.channel != 0 || entry.second.reconnector->has_ended();
  });
}

}  // namespace collectives::control
