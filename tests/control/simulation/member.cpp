#include "member.hpp"

#include "base/fail.hpp"

namespace collectives::protocol_simulation {

MemberInfo Member::info_for(int host, const Script& script) {
  const std::string name = format_text("host{}", host);
  MemberInfo info{.host = name,
                  .kernel = name,
                  .offers = {{"simulated", "", "", {.window_bytes = 4096, .chunk_bytes = 64}}}};
  if (script.policy == OnFailure::replace) {
    info.rank = 0;
    info.contact.domain = name;  // Keepers are chosen by it.
    info.offers.front().traits.chunk_bytes = 256;
  }
  return info;
}

Member::Member(World& world, const Script& script, const MemberConfig& config, int step,
               std::function<void()> apply_again)
    : world_(world),
      id_(config.self),
      host_((*config.roster)[id_].host),
      apply_again_(std::move(apply_again)),
      last_control_turn_(world.now()),
      control_thread_(world, [this] { run_control(); }),
      coordinator_(config, *this, observer_, log_),
      application_(script.launch(*this, step)) {
  link_to_peers(*config.roster);
  coordinator_.membership().start_watching();
  control_thread_.wake(100us);
  if (apply_again_) return;
  application_->start({std::make_shared<const GroupView>(
      GroupView{kWorld, 0, config.roster->members(), id_, config.roster})});
}

std::string Member::describe() {
  const Membership& membership = coordinator_.membership();
  return format_text("{} on {}: {} decisions{}{}{}, {}", id_, host_, membership.decisions(),
                     membership.is_recovering() ? ", recovering" : "", ended_ ? ", ended" : "",
                     is_stuck() ? ", stuck" : "", application_->describe());
}

void Member::link_to_peers(const Roster& roster) {
  std::set<MemberId> peers = neighbours_of(id_, roster);
  for (const MemberInfo& info : roster.infos()) {
    if (info.id != id_ && info.host == host_) peers.insert(info.id);
  }
  for (const MemberId peer : peers) {
    // A packet that means nothing stands for the handshake.
    if (!links_.contains(peer)) send(peer, Pong{});
  }
}

void Member::send(MemberId to, const ControlMessage& message) {
  const auto* about_job = std::get_if<JobMessage>(&message);
  if (about_job != nullptr && !std::holds_alternative<Ping>(*about_job) &&
      !std::holds_alternative<Pong>(*about_job)) {
    burn_fuses(Traffic::recovery);
  }
  if (ended_ || closed_links_.contains(to)) return;
  links_.insert(to);
  world_.transmit(to, {id_, message});
}

void Member::flood(const ControlMessage& message) {
  for (const MemberId peer : std::set(links_)) send(peer, message);
}

void Member::record(const ExitNotice& exit_notice) {
  if (ended_) return;
  liveness_page_ = exit_notice;
  if (world_.plant() == Plant::votes_forgotten) liveness_page_.votes = {};
}

void Member::on_roster(const std::shared_ptr<const Roster>& roster, const Decision& cause) {
  if (ended_) return;
  world_.witness(cause, *roster);
  for (const Removal& removal : cause.removals) close_link(removal.member);
  link_to_peers(*roster);
}

void Member::on_admitters(const std::shared_ptr<const Roster>& /*roster*/,
                          const std::vector<MemberId>& members) {
  if (!ended_ && !members.empty() && members.front() == id_ &&
      std::ranges::count(members, world_.rendezvous_server) == 0) {
    world_.rendezvous_server = id_;
  }
}

void Member::on_out() {
  refuses_links_ = true;
  for (const MemberId peer : std::set(links_)) close_link(peer);
}

void Member::close_link(MemberId peer) {
  if (!closed_links_.insert(peer).second) return;
  links_.erase(peer);
  world_.transmit(peer, {id_});
}

void Member::receive(World::Packet packet) {
  if (packet.data || packet.control) heard_.insert(packet.from);
  if (packet.data) {
    arrivals(packet.data->lines, packet.from).push_back(std::move(*packet.data));
    return application_->wake(world_.up_to(20us));
  }
  if (refuses_links_) return close_link(packet.from);
  if (packet.control && closed_links_.contains(packet.from)) return;
  if (packet.control) links_.insert(packet.from);
  inbox_.push_back(std::move(packet));
  control_thread_.wake(50us);
}

void Member::accept(std::unique_ptr<ByteStream> newcomer, bool at_rendezvous) {
  backlog_.emplace_back(std::move(newcomer), at_rendezvous);
  on_pipe();
}

void Member::post(std::function<void(Coordinator&)> task) {
  posted_.push_back(std::move(task));
  control_thread_.wake(50us);
}

void Member::leave() {
  post([this](Coordinator& coordinator) {
    coordinator.membership().leave();
    end({});
  });
}

void Member::read_liveness_page(MemberId peer) {
  const Member* other = world_.find(peer);
  if (other != nullptr && other->host_ == host_ && other->ended_) {
    coordinator_.on_message(peer, Gossip{.exit_notices = {other->liveness_page_}}, world_.now());
  }
}

void Member::run_control() {
  if (ended_ || paused_) return;
  if (world_.plant() == Plant::own_pause_counted) {
    while ((last_control_turn_ += 100ms) < world_.now()) coordinator_.advance(last_control_turn_);
  }
  last_control_turn_ = world_.now();

  for (const MemberId peer : std::exchange(heard_, {})) coordinator_.membership().on_heard(peer);
  for (World::Packet& packet : std::exchange(inbox_, {})) {
    if (packet.control) {
      coordinator_.on_message(packet.from, std::move(*packet.control), world_.now());
    } else {
      close_link(packet.from);
      read_liveness_page(packet.from);
      coordinator_.on_link_lost(packet.from, "died, or lost its connection");
    }
  }
  JoinQueue& queue = coordinator_.join_queue();
  for (auto& [newcomer, at_rendezvous] : std::exchange(backlog_, {})) {
    at_rendezvous ? queue.distribute(std::move(newcomer), *coordinator_.membership().roster())
                  : queue.add(std::move(newcomer));
  }
  for (const auto& task : std::exchange(posted_, {})) task(coordinator_);
  const Instant due = coordinator_.advance(world_.now());
  if (due != Instant::max()) control_thread_.wake(std::max<Duration>(due - world_.now(), 1us));
  if (apply_again_ && !ended_) await_entry();
  application_->after_control_turn();
  application_->wake(world_.up_to(200us));
}

void Member::await_entry() {
  if (const std::optional<GroupEntry>& place = coordinator_.entry()) {
    apply_again_ = {};
    application_->start(*place);
  } else if (coordinator_.membership().out()) {
    end({});
    apply_again_();
  }
}

void Member::kill(Duration lingering) {
  if (ended_) return;
  world_.drop_unsent(id_);
  end(world_.plant() == Plant::child_keeps_sockets ? Duration(1h) : lingering);
}

void Member::end(Duration lingering) {
  if (std::exchange(ended_, true)) return;
  Member* watcher = nullptr;
  for (const auto& [id, other] : world_.members()) {
    // What a stopped member has not read may never have fitted into its socket.
    if (other->paused_ && other->overflows_ && world_.one_in(2)) {
      std::erase_if(other->inbox_,
                    [this](const World::Packet& packet) { return packet.from == id_; });
      world_.drop_unsent(id_, id);
      closed_links_.erase(id);
      links_.insert(id);
    }
    if (other->host_ != host_ || other->ended_) continue;
    if (watcher == nullptr || (watcher->id_ < id_ && id > id_)) watcher = other.get();
  }
  if (watcher != nullptr && liveness_page_.removal.failed) {
    // It drains the link first, and all that was written there has arrived.
    world_.after(world_.latency + 1us, [watcher, this] {
      watcher->post([watcher, this](Coordinator&) { watcher->read_liveness_page(id_); });
    });
  }
  world_.after(lingering, [this] {
    on_out();
    backlog_.clear();
    coordinator_.join_queue().set_feeders({});
  });
}

void Member::resume() {
  if (!std::exchange(paused_, false)) return;
  for (const auto& [index, decision] : world_.decisions()) {
    for (const Removal& removal : decision.removals) {
      woke_evicted_ |= removal.member == id_ && removal.reason.starts_with("was stopped");
    }
  }
  woke_evicted_ &= overflows_ && world_.now() - last_control_turn_ > kHeartbeatTimeout;
  control_thread_.wake(1us + world_.up_to(3ms));
  application_->wake(world_.up_to(100us));
}

void found_job(World& world, const Script& script, std::span<const int> hosts) {
  std::vector<MemberInfo> infos;
  for (MemberId id = 0; id < std::ssize(hosts); ++id) {
    MemberInfo& info = infos.emplace_back(Member::info_for(hosts[id], script));
    info.id = id;
    if (info.rank) info.rank = id;
  }
  const auto roster = std::make_shared<const Roster>(Roster::of_founders(std::move(infos)));
  for (const MemberId id : roster->members()) {
    world.add(
        std::make_unique<Member>(world, script, MemberConfig{id, roster, {}, kHeartbeatTimeout}));
  }
}

}  // namespace collectives::protocol_simulation
