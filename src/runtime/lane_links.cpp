#include "runtime/lane_links.hpp"

#include <collectives/standard_streams.hpp>

#include <map>

#include "base/text.hpp"
#include "runtime/lane_stream.hpp"

namespace collectives::runtime {
namespace {

/// Whose channels these are.
struct LaneIdentity {
  Job& job;
  std::shared_ptr<control::Supervisor> supervisor;
  control::SharedView view;
  control::LaneId lane;
  std::uint64_t relay = 0;

  [[nodiscard]] const control::Offer& offer_of(int rank) const {
    return view->roster->offer(view->self(), view->members[rank]);
  }
  void report_broken(int rank, std::string reason) const {
    supervisor->report(
        control::BrokenLink{view->members[rank], view->connection_set(lane), std::move(reason)});
  }
};

/// What the library does for the channel of one transport.
class LaneChannelContext final : public ChannelContext {
 public:
  LaneChannelContext(const LaneIdentity& owner, std::string_view transport)
      : owner_(owner),
        channel_(mix(mix(static_cast<std::uint64_t>(owner.lane), owner.relay), transport)) {}

  [[nodiscard]] std::span<const MemberId> members() const override { return owner_.view->members; }
  [[nodiscard]] Peer self() const override { return owner_.view->rank; }

  // Each pair has its own channel for sends and receives.
  [[nodiscard]] std::uint64_t channel_id() const override {
    return mix(mix(mix(connections(), channel_), members().front()), members().back());
  }

  [[nodiscard]] std::string_view address_of(Peer peer) const override {
    return owner_.offer_of(peer).address;
  }

  Descriptor connect(Peer peer, SocketKind kind, std::uint8_t number) override {
    std::shared_ptr<Slot>& slot = slots_[{peer, number}];
    if (!slot) {
      slot = std::make_shared<Slot>();
      owner_.job.control().connect(id_of(peer, number), kind, deliver_to(slot, peer));
    }
    const std::lock_guard lock(slot->mutex);
    return std::move(slot->socket);
  }

  std::unique_ptr<TcpStream> open_stream(Peer peer, std::uint8_t number) override {
    const control::MemberInfo& own = (*owner_.view->roster)[owner_.view->self()];
    const control::MemberInfo& other = (*owner_.view->roster)[members()[peer]];
    if (own.contact.domain == other.contact.domain && !own.always_encrypts &&
        !other.always_encrypts) {
      return ChannelContext::open_stream(peer, number);
    }
    return open_lane_stream(owner_.job.control(), id_of(peer, number),
                            [supervisor = owner_.supervisor, lane = owner_.lane] {
                              supervisor->notifier(lane).notify();
                            });
  }

  /// A channel says so before every sleep, which may be thousands of times a second.
  void report_broken(Peer peer, std::string_view reason) override {
    const Instant now = coarse_now();
    Instant& due = next_reports_[peer];
    if (now < due) return;
    due = now + kBetweenReports;
    owner_.report_broken(peer, std::string(reason));
  }

 private:
  static constexpr Milliseconds kBetweenReports{50};

  /// Where the control thread leaves a connection.
  struct Slot {
    std::mutex mutex;
    Descriptor socket;
  };

  [[nodiscard]] std::uint64_t connections() const {
    return owner_.view->connection_set(owner_.lane);
  }

  [[nodiscard]] control::ConnectionId id_of(Peer peer, std::uint8_t number) const {
    return {connections(), mix(channel_, number) | 1, members()[peer]};  // 0 is a control link.
  }

  [[nodiscard]] control::ConnectionBroker::Connected deliver_to(const std::shared_ptr<Slot>& slot,
                                                                Peer peer) const {
    return [slot, peer, owner = owner_](net::DialResult result) {
      if (!result.session) return owner.report_broken(peer, std::move(result.reason));
      {
        const std::lock_guard lock(slot->mutex);
        slot->socket = std::move(result.session.socket);
      }
      owner.supervisor->notifier(owner.lane).notify();
    };
  }

  const LaneIdentity& owner_;
  std::uint64_t channel_;
  std::map<std::pair<Peer, std::uint8_t>, std::shared_ptr<Slot>> slots_;
  std::map<Peer, Instant> next_reports_;
};

class LaneLinks final : public engine::Links {
 public:
  explicit LaneLinks(LaneIdentity owner) : owner_(std::move(owner)) {}

  engine::Route route_to(int rank) override {
    if (const auto known = routes_.find(rank); known != routes_.end()) return known->second;
    const control::Offer& offer = owner_.offer_of(rank);
    Open& open = channels_[offer.name];
    if (!open.channel) {
      reserve_standard_streams();  // For transports that others have written.
      open.context.emplace(owner_, offer.name);
      open.channel = owner_.job.transport(offer.name).transport->open(*open.context);
    }
    if (const Log& log = owner_.job.log(); log.wants(LogLevel::debug)) {
      log.write(LogLevel::debug,
                format_text("{} to member {}", offer.name, owner_.view->members[rank]));
    }
    return routes_[rank] = {open.channel.get(), &offer.traits};
  }

  ChannelContext& context_for(const std::string& name) override {
    return channels_[name].context.emplace(owner_, name);
  }

  [[nodiscard]] std::vector<int> partners() const override {
    std::vector<int> ranks;
    ranks.reserve(routes_.size());
    for (const auto& [rank, route] : routes_) ranks.push_back(rank);
    return ranks;
  }

 private:
  struct Open {
    std::optional<LaneChannelContext> context;
    std::unique_ptr<Channel> channel;
  };

  LaneIdentity owner_;
  std::map<std::string, Open> channels_;
  std::map<int, engine::Route> routes_;
};

class JobNetwork final : public engine::Network {
 public:
  JobNetwork(Job& job, std::shared_ptr<control::Supervisor> supervisor)
      : job_(job), supervisor_(std::move(supervisor)) {}

  std::unique_ptr<engine::Links> open(control::SharedView view, control::LaneId lane) override {
    return std::make_unique<LaneLinks>(LaneIdentity{job_, supervisor_, std::move(view), lane});
  }

  std::unique_ptr<engine::Links> open_for_relay(const control::SharedView& view,
                                                std::uint64_t name) override {
    return std::make_unique<LaneLinks>(
        LaneIdentity{job_, supervisor_, view, control::LaneId::collectives, name});
  }

 private:
  Job& job_;
  std::shared_ptr<control::Supervisor> supervisor_;
};

}  // namespace

std::shared_ptr<engine::Network> make_network(Job& job,
                                              std::shared_ptr<control::Supervisor> supervisor) {
  return std::make_shared<JobNetwork>(job, std::move(supervisor));
}

}  // namespace collectives::runtime
