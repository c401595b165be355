#include "control/thread/connection_broker.hpp"

#include "net/listeners.hpp"
#include "net/reconnector.hpp"

namespace collectives::control {
namespace {

// A connection for a closed group comes within moments of the closing, if at all.
constexpr std::size_t kClosedGroupsKept = 512;

constexpr Milliseconds kPauseBeforeRedial{100};

}  // namespace

ConnectionBroker::ConnectionBroker(net::EventLoop& loop, Credentials credentials,
                                   std::shared_ptr<const Roster> roster, MemberId self,
                                   Milliseconds heartbeat_timeout, Handlers handlers)
    : loop_(loop),
      key_(credentials.secret),
      job_(credentials.job),
      roster_(std::move(roster)),
      self_(self),
      encryption_(credentials.encryption),
      heartbeat_timeout_(heartbeat_timeout),
      handlers_(std::move(handlers)),
      inquiries_(loop, key_),
      closed_groups_(kClosedGroupsKept),
      streams_(loop, {key_, encryption_, {.job = job_, .from = self}}, roster_, heartbeat_timeout,
               handlers_.streams),
      acceptor_(
          loop, key_, std::move(credentials.listeners),
          [this](const net::Purpose& purpose) { return decide(purpose); },
          [this](const net::Purpose& purpose, net::Session session) {
            on_accepted(purpose, std::move(session));
          },
          encryption_) {
  acceptor_.expect(roster_->size());
}

void ConnectionBroker::connect(const ConnectionId& connection, SocketKind kind,
                               Connected connected) {
  if (const auto found = entries_.find(connection);
      found != entries_.end() && found->second.unclaimed) {
    return connected({net::DialResult::Status::connected, {std::move(found->second.unclaimed)}});
  }
  if (!may_connect(connection)) return connected({.reason = "the group has changed"});
  Entry& entry = entries_[connection];
  if (entry.established) return connected({.reason = "it was taken already"});
  entry.connected = std::move(connected);
  entry.kind = kind;
  // Only a network has faults that pass.
  const bool is_remote =
      (*roster_)[connection.peer].contact.domain != (*roster_)[self_].contact.domain;
  if (is_remote) entry.redials_until = Clock::now() + net::time_to_reconnect(heartbeat_timeout_);
  dial(connection, entry);
}

void ConnectionBroker::dial(const ConnectionId& connection, Entry& entry) {
  entry.dial = std::make_unique<net::Dialer>(
      loop_, key_,
      net::endpoints_of((*roster_)[connection.peer].contact, entry.kind,
                        (*roster_)[self_].contact.domain),
      net::Purpose{job_, self_, connection.peer, connection.group, connection.channel},
      [this, connection](net::DialResult result) { on_dialled(connection, std::move(result)); });
}

std::shared_ptr<net::Reconnector> ConnectionBroker::claim_stream(const ConnectionId& connection) {
  const bool exists = streams_.find(connection) != nullptr;
  return exists || may_connect(connection) ? streams_.claim(connection) : nullptr;
}

bool ConnectionBroker::may_connect(const ConnectionId& connection) const {
  return roster_->contains(connection.peer) && closed_groups_.find(connection.group) == nullptr;
}

void ConnectionBroker::close_group(std::uint64_t group, bool must_deliver) {
  streams_.retire(group, must_deliver);
  auto entry = entries_.lower_bound({group, 0, 0});
  while (entry != entries_.end() && entry->first.group == group) entry = entries_.erase(entry);
  closed_groups_.insert(group, true);
}

void ConnectionBroker::set_roster(std::shared_ptr<const Roster> roster,
                                  const std::set<MemberId>& left) {
  std::erase_if(entries_, [&](const auto& entry) {
    const MemberId peer = entry.first.peer;
    const bool goes_now = roster_->contains(peer) && !roster->contains(peer);
    return goes_now && !(left.contains(peer) && entry.second.unclaimed);
  });
  roster_ = std::move(roster);
  streams_.set_roster(roster_, left);
  acceptor_.expect(roster_->size());
}

/// A newcomer may call before this member has heard of it.
net::HandshakeStatus ConnectionBroker::decide(const net::Purpose& purpose) const {
  if (is_inquiry(purpose)) return net::HandshakeStatus::accepted;
  if (take_newcomer_ && purpose == net::to_be_fed_by(job_, self_))
    return net::HandshakeStatus::accepted;
  if (take_drain_request_ && purpose == net::to_drain(job_, self_))
    return net::HandshakeStatus::accepted;
  if (purpose.job != job_ || purpose.to != self_ || purpose.from == self_ || purpose.from < 0) {
    return net::HandshakeStatus::wrong_listener;
  }
  if (roster_->has_dropped(purpose.from)) return net::HandshakeStatus::evicted;
  if (const net::Reconnector* stream = streams_.find(ConnectionId::of(purpose))) {
    return stream->has_ended() ? net::HandshakeStatus::group_closed
                               : net::HandshakeStatus::accepted;
  }
  if (closed_groups_.find(purpose.group) != nullptr) return net::HandshakeStatus::group_closed;
  const auto found = entries_.find(ConnectionId::of(purpose));
  if (found == entries_.end()) return net::HandshakeStatus::accepted;
  const Entry& entry = found->second;
  return entry.established || (entry.dial && self_ < purpose.from) ? net::HandshakeStatus::duplicate
                                                                   : net::HandshakeStatus::accepted;
}

bool ConnectionBroker::is_inquiry(const net::Purpose& purpose) const {
  return handlers_.describe &&
         (purpose == net::kToListMembers || purpose == net::to_question(job_, self_));
}

void ConnectionBroker::on_accepted(const net::Purpose& purpose, net::Session session) {
  if (purpose == net::to_be_fed_by(job_, self_)) return take_newcomer_(std::move(session));
  if (purpose == net::to_drain(job_, self_)) {
    inquiries_.hold(std::move(session));
    return take_drain_request_();
  }
  if (purpose == net::kToListMembers) {
    return inquiries_.list(std::move(session), bootstrap::Directory::of(job_, *roster_));
  }
  if (is_inquiry(purpose)) return inquiries_.reply(std::move(session), handlers_.describe());

  const ConnectionId connection = ConnectionId::of(purpose);
  if (session.resumption.attempt == 0) return establish(connection, std::move(session.socket));
  streams_.accept(connection, std::move(session));
  if (connection.channel == 0) handlers_.on_remote_link(connection.peer);
}

void ConnectionBroker::on_dialled(const ConnectionId& connection, net::DialResult result) {
  if (result.session) return establish(connection, std::move(result.session.socket));
  Entry& entry = entries_.at(connection);
  entry.dial.reset();
  if (result.may_pass && Clock::now() < entry.redials_until) {
    return entry.pause.emplace(loop_).set(kPauseBeforeRedial,
                                          [this, connection, &entry] { dial(connection, entry); });
  }
  std::exchange(entry.connected, {})(std::move(result));
}

void ConnectionBroker::establish(const ConnectionId& connection, Descriptor socket) {
  Entry& entry = entries_[connection];
  entry.established = true;
  entry.dial.reset();
  entry.pause.reset();
  if (entry.connected) {
    std::exchange(entry.connected, {})({net::DialResult::Status::connected, {std::move(socket)}});
  } else if (connection.channel == 0) {
    handlers_.on_local_link(connection.peer, std::move(socket));
  } else {
    entry.unclaimed = std::move(socket);
  }
}

}  // namespace collectives::control
