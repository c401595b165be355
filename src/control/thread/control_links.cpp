#include "control/thread/control_links.hpp"

#include "base/resource_limits.hpp"
#include "base/text.hpp"
#include "control/protocol/failure_detector.hpp"
#include "control/thread/byte_streams.hpp"

namespace collectives::control {

ControlLinks::ControlLinks(net::EventLoop& loop, Credentials credentials,
                           std::shared_ptr<const Roster> roster, MemberId self,
                           Milliseconds heartbeat_timeout, Handlers handlers)
    : loop_(loop),
      roster_(std::move(roster)),
      self_(self),
      handlers_(std::move(handlers)),
      broker_(std::in_place, loop, std::move(credentials), roster_, self, heartbeat_timeout,
              ConnectionBroker::Handlers{std::bind_front(&ControlLinks::on_connected, this),
                                         std::bind_front(&ControlLinks::open_remote, this),
                                         handlers_.describe, handlers_.streams}),
      death_watcher_([this] { loop_.post([this] { read_liveness_pages(); }); }) {}

void ControlLinks::start() {
  if (liveness_page_) {
    liveness_page_->hold();
    loop_.count_events_in(&liveness_page_->activity());
  }
  dial_peers();
}

void ControlLinks::record(const ExitNotice& exit_notice) {
  if (liveness_page_) liveness_page_->write(wire::encode(exit_notice));
}

void ControlLinks::send(MemberId to, const ControlMessage& message) {
  if (roster_->contains(to)) dial(to);
  if (const auto found = links_.find(to); found != links_.end()) send_over(found->second, message);
}

void ControlLinks::flood(const ControlMessage& message) {
  for (auto& [peer, link] : links_) send_over(link, message);
}

void ControlLinks::send_over(Link& link, const ControlMessage& message) {
  if (link.remote) {
    link.remote->send(message);
    link.remote->flush();
  } else if (link.link) {
    link.link->send(wire::encode(message));
  } else if (link.state == Link::State::dialling) {
    link.unsent.push_back(message);
  }
}

void ControlLinks::set_roster(std::shared_ptr<const Roster> roster, const Decision& cause) {
  roster_ = std::move(roster);
  std::set<MemberId> left;
  for (const Removal& removal : cause.removals) {
    links_.erase(removal.member);
    if (!removal.failed) left.insert(removal.member);
  }
  broker_->set_roster(roster_, left);
  dial_peers();
  watch_next_member();
}

void ControlLinks::report_activity() {
  std::vector<MemberId> active;
  for (auto& [peer, entry] : links_) {
    if (!entry.liveness_page || entry.state != Link::State::open) continue;
    const std::uint32_t activity = entry.liveness_page->activity().load(std::memory_order_relaxed);
    if (std::exchange(entry.activity, activity) != activity) active.push_back(peer);
  }
  for (const MemberId peer : active) handlers_.streams.on_heard(peer);
}

std::optional<MemberId> ControlLinks::find_silent() const {
  for (const auto& [peer, entry] : links_) {
    if (entry.state < Link::State::open) return peer;
  }
  return {};
}

void ControlLinks::start_closing() {
  if (closing_deadline_) return;
  closing_deadline_ = Clock::now() + std::chrono::seconds(1);
  for (auto& [peer, entry] : links_) {
    if (entry.link) entry.link->flush(*closing_deadline_);
  }
  links_.clear();
  watch_next_member();
}

/// A stream that has yet to end ticks, so the deadline needs no timer.
bool ControlLinks::finish_closing() {
  if (broker_ && closing_deadline_ &&
      (broker_->streams().have_control_links_ended() || Clock::now() >= *closing_deadline_)) {
    broker_.reset();
  }
  return !broker_;
}

void ControlLinks::dial_peers() {
  std::vector<MemberId> on_host;
  for (const MemberInfo& info : roster_->infos()) {
    if (info.contact.domain == (*roster_)[self_].contact.domain) on_host.push_back(info.id);
  }
  raise_open_file_limit(roster_->size(), static_cast<int>(on_host.size()));
  for (const MemberId peer : neighbours_of(self_, *roster_)) dial(peer);
  for (const MemberId peer : on_host) {
    if (peer != self_) dial(peer);
  }
}

void ControlLinks::dial(MemberId peer) {
  if ((*roster_)[peer].contact.domain != (*roster_)[self_].contact.domain) return open_remote(peer);
  if (broker() == nullptr || !links_.try_emplace(peer).second) return;
  broker()->connect({.peer = peer}, SocketKind::local, [this, peer](net::DialResult result) {
    if (closing_deadline_) return;
    if (result.session) return on_connected(peer, std::move(result.session.socket));
    if (result.status == net::DialResult::Status::evicted) handlers_.on_refused(peer);
    on_lost(peer,
            format_text("died, or cannot be reached from member {} ({})", self_, result.reason));
  });
}

void ControlLinks::on_connected(MemberId peer, Descriptor socket) {
  if (closing_deadline_) return;
  Link& entry = links_[peer];
  entry.link.emplace(
      loop_, net::Session{std::move(socket)},
      [this, peer](std::string_view bytes) { on_bytes(peer, bytes); },
      [this, peer] {
        on_lost(peer, format_text("died, or lost its connection with member {}", self_));
      });
  entry.state = Link::State::greeting;
  const Descriptor none;
  entry.link->greet(liveness_page_ ? liveness_page_->file() : none);
  for (const ControlMessage& message : std::exchange(entry.unsent, {})) send_over(entry, message);
}

void ControlLinks::open_remote(MemberId peer) {
  if (broker() == nullptr || links_.contains(peer)) return;
  const std::shared_ptr<net::Reconnector> stream = broker()->claim_stream({.peer = peer});
  if (!stream) return;
  links_[peer].remote.emplace(std::make_unique<RemoteStream>(
      stream, [this, peer, &stream = *stream] { on_remote_ready(peer, stream); }));
}

/// Handlers may drop any link, so none is held across them.
void ControlLinks::on_remote_ready(MemberId peer, const net::Reconnector& stream) {
  for (auto found = links_.find(peer); found != links_.end() && found->second.remote;
       found = links_.find(peer)) {
    Link& entry = found->second;
    if (stream.has_connected()) entry.state = Link::State::open;
    entry.remote->flush();
    if (auto message = entry.remote->receive<ControlMessage>()) {
      handlers_.on_message(peer, std::move(*message));
      continue;
    }
    if (!entry.remote->has_ended()) return;
    if (stream.was_evicted()) handlers_.on_refused(peer);
    return on_lost(peer, stream.has_connected()
                             ? format_text("died, or lost its connection with member {}", self_)
                             : format_text("died, or cannot be reached from member {} ({})", self_,
                                           stream.stream()->fault(Direction::receive)));
  }
}

void ControlLinks::on_bytes(MemberId peer, std::string_view bytes) {
  if (Link& entry = links_.at(peer); entry.state == Link::State::greeting) {
    entry.state = Link::State::open;
    entry.liveness_page = LivenessPage::open(entry.link->take_passed_fd());
    watch_next_member();
  } else if (auto message = wire::decode<ControlMessage>(bytes)) {
    handlers_.on_message(peer, std::move(*message));
  } else {
    on_lost(peer, "sent a control message that cannot be read");
  }
}

void ControlLinks::on_lost(MemberId peer, const std::string& reason) {
  Link& entry = links_.at(peer);
  entry.state = Link::State::lost;
  entry.link.reset();
  entry.remote.reset();
  entry.unsent.clear();
  read_liveness_page(peer);
  handlers_.on_lost(peer, reason);
}

/// Handlers may drop any link, so none is held across them.
void ControlLinks::read_liveness_page(MemberId peer) {
  const auto found = links_.find(peer);
  if (found == links_.end()) return;
  Link& entry = found->second;
  if (!entry.liveness_page || !entry.liveness_page->holder_has_ended()) return;
  auto exit_notice =
      wire::decode<ExitNotice>(std::exchange(entry.liveness_page, {})->read().value_or(""));
  // What it said last may be why it ended.
  if (entry.link) entry.link->drain();
  watch_next_member();
  if (exit_notice) handlers_.on_message(peer, Gossip{.exit_notices = {std::move(*exit_notice)}});
}

void ControlLinks::read_liveness_pages() {
  std::vector<MemberId> peers;
  peers.reserve(links_.size());
  for (const auto& [peer, entry] : links_) peers.push_back(peer);
  for (const MemberId peer : peers) read_liveness_page(peer);
  watch_next_member();
}

/// Each member watches the next on its host, so each is watched by one.
void ControlLinks::watch_next_member() {
  std::shared_ptr<const LivenessPage> first;
  for (const auto& [peer, entry] : links_) {
    if (entry.liveness_page && peer > self_) return death_watcher_.watch(entry.liveness_page);
    if (!first) first = entry.liveness_page;
  }
  death_watcher_.watch(first);
}

}  // namespace collectives::control
