#include "publisher.hpp"

namespace collectives::cli::hosts {

Publisher::Publisher(net::EventLoop& loop, const Credentials& credentials, const Sources& sources,
                     std::function<void(const LauncherInfo&)> on_subscriber)
    : loop_(loop),
      credentials_(credentials),
      sources_(sources),
      on_subscriber_(std::move(on_subscriber)),
      wake_up_(loop) {}

std::unique_ptr<net::Acceptor> Publisher::serve(std::vector<Descriptor> listeners) {
  const auto decide = [this](const net::Purpose& purpose) {
    const bool is_ours =
        purpose == to_subscribe_to(sources_.self.id) || purpose == to_subscribe_to(kAnyLauncher);
    return is_ours ? net::HandshakeStatus::accepted : net::HandshakeStatus::wrong_listener;
  };
  return std::make_unique<net::Acceptor>(loop_, credentials_.key, std::move(listeners), decide,
                                         std::bind_front(&Publisher::add_subscriber, this),
                                         credentials_.encryption);
}

void Publisher::add_subscriber(const net::Purpose& purpose, net::Session session) {
  const auto subscriber = subscribers_.emplace(subscribers_.end(), purpose);
  subscriber->link.emplace(
      loop_, std::move(session),
      [this, subscriber](std::string_view message) { on_request(*subscriber, message); },
      [this, subscriber] { subscribers_.erase(subscriber); });
}

void Publisher::on_request(Subscriber& subscriber, std::string_view message) {
  subscriber.request = wire::decode<Subscribe>(message);
  if (!subscriber.request) return;
  for (const auto& [author, entries] : subscriber.request->held) {
    subscriber.entries[author] = std::max(subscriber.entries[author], entries);
  }
  on_subscriber_(subscriber.request->self);
  send_update(subscriber);
}

void Publisher::note_state() {
  if (sources_.state == state_) return;
  state_ = sources_.state;
  ++state_version_;
}

void Publisher::publish() {
  note_state();
  const auto own = sources_.journal.entries().find(sources_.self.id);
  const std::array<std::uint64_t, 3> versions{
      state_version_, sources_.peers.size(),
      own == sources_.journal.entries().end() ? 0 : own->second.size()};
  const Instant now = Clock::now();
  if (std::exchange(published_, versions) == versions && now < next_heartbeat_) return;
  for (Subscriber& subscriber : subscribers_) {
    if (subscriber.request) send_update(subscriber);
  }
  next_heartbeat_ = now + kHeartbeatInterval;
  wake_up_.set(next_heartbeat_, [] {});
}

void Publisher::send_update(Subscriber& subscriber) {
  const Instant now = Clock::now();
  Update update{std::chrono::nanoseconds(now.time_since_epoch()).count()};
  if (!subscriber.peers) update.launchers.push_back({sources_.self, state_.job});
  for (std::size_t at = subscriber.peers.value_or(0); at < sources_.peers.size(); ++at) {
    const Peer& peer = sources_.peers[at];
    if (peer.job == 0 && !peer.is_there()) continue;
    const std::chrono::nanoseconds silence = now - peer.last_heard;
    update.launchers.push_back({peer.info, peer.job, silence.count(), peer.has_ended});
  }
  subscriber.peers = sources_.peers.size();
  if (std::exchange(subscriber.state_version, state_version_) != state_version_) {
    update.state = state_;
  }
  if (state_.job != 0 && subscriber.request->job == state_.job) {
    update.journal = take_news(subscriber);
  }
  subscriber.link->send(wire::encode(update));
}

// A launcher that is there speaks for itself. Of one that is not, each may have heard more or less.
std::vector<Excerpt> Publisher::take_news(Subscriber& subscriber) const {
  std::vector<Excerpt> news;
  const auto add = [&](LauncherId author) {
    const auto found = sources_.journal.entries().find(author);
    if (found == sources_.journal.entries().end()) return;
    const std::vector<Entry>& entries = found->second;
    std::uint64_t& sent = subscriber.entries[author];
    if (sent >= entries.size()) return;
    news.push_back(
        {author, sent, {entries.begin() + static_cast<std::ptrdiff_t>(sent), entries.end()}});
    sent = entries.size();
  };
  for (const Peer& peer : sources_.peers) {
    if (!peer.is_there()) add(peer.info.id);
  }
  add(sources_.self.id);
  return news;
}

}  // namespace collectives::cli::hosts
