#include "runtime/job.hpp"

#include "algorithms/tuning_file.hpp"
#include "base/fail.hpp"
#include "bootstrap/member_info.hpp"
#include "control/thread/joining.hpp"
#include "net/interruption_watch.hpp"

namespace collectives::runtime {
namespace {

std::shared_ptr<telemetry::Recorder> make_recorder(const bootstrap::Settings& settings,
                                                   const Log& log) {
  return std::make_shared<telemetry::Recorder>(
      telemetry::Recorder::Outputs{settings.trace_directory, settings.trace_mib,
                                   settings.metrics_directory},
      log);
}

telemetry::Identity identity_of(const net::Digest& job, const control::MemberInfo& info) {
  std::string name;
  for (const std::uint8_t byte : std::span(job).first<8>()) name += format_text("{:02x}", byte);
  return {name, info.id, info.host, info.pid, info.local_rank, info.rank};
}

}  // namespace

Job::Job(bootstrap::Settings settings, const Options& options,
         std::shared_ptr<telemetry::Recorder> recorder)
    : settings_(std::move(settings)),
      options_(options),
      log_(settings_.log_level, options.log, settings_.join ? -1 : settings_.rank),
      recorder_(recorder ? std::move(recorder) : make_recorder(settings_, log_)),
      transports_(start_transports(settings_, options.on_failure, log_)),
      progress_thread_(std::ranges::all_of(transports_, [](const NamedTransport& named) {
        return named.transport->allows_progress_thread();
      })) {
  if (!settings_.network_interface.empty()) net::address_of_interface(settings_.network_interface);
  // A member that rejoins keeps its job's tuning, whatever has become of the file.
  if (!settings_.tuning_file.empty() && !settings_.tuning) load_tuning();
  if (!settings_.rendezvous.empty()) rendezvous_.emplace(loop_, settings_, log_);
}

void Job::load_tuning() {
  settings_.tuning = std::make_shared<const Tuning>(algorithms::read_tuning(settings_.tuning_file));

  std::vector<std::string> links;
  for (const LinkTuning& link : settings_.tuning->links)
    links.push_back(algorithms::to_string(link.kind));
  log_.write(LogLevel::info, format_text("the tuning {} covers: {}", settings_.tuning_file,
                                         links.empty() ? "no link" : joined(links, ", ")));
}

control::MemberInfo Job::make_member_info() const {
  std::vector<control::Offer> offers;
  offers.reserve(transports_.size());
  for (const auto& [name, transport, address] : transports_) {
    offers.push_back({name, transport->domain(), address, transport->traits()});
  }
  control::MemberInfo info = bootstrap::own_info(settings_.rank, settings_.size, std::move(offers));
  info.always_encrypts = settings_.encryption == Encryption::always;
  if (options_.on_failure == OnFailure::replace) info.rank = settings_.join ? 0 : settings_.rank;
  if (settings_.tuning) {
    constexpr std::size_t kMostShown = 100;  // Every member holds every MemberInfo.
    const std::string& path = settings_.tuning_file;
    info.tuning = algorithms::fingerprint_of(*settings_.tuning);
    info.tuning_file =
        path.size() > kMostShown ? "..." + path.substr(path.size() - kMostShown) : path;
  }
  return info;
}

bootstrap::RendezvousResult Job::meet(const AllGather& all_gather) {
  if (rendezvous_) {
    const net::InterruptionWatch watch(loop_, options_.interrupted);
    return rendezvous_->meet(make_member_info(), options_.timeout);
  }
  if (settings_.size == 1) return {.infos = {make_member_info()}};
  return bootstrap::meet_by_all_gather(all_gather, settings_, make_member_info());
}

control::GroupEntry Job::found(const AllGather& all_gather) {
  bootstrap::RendezvousResult met = meet(all_gather);
  // Each MemberInfo holds a random socket name, unless its member has met no one.
  id_ = rendezvous_ || settings_.size > 1 ? net::digest_of(wire::encode(met.infos))
                                          : net::random_digest();
  const auto roster = std::make_shared<const control::Roster>(
      control::Roster::of_founders(std::move(met.infos), settings_.tuning));
  if (const auto gap = roster->find_gap()) throw Error(*gap);

  const MemberId self = settings_.rank;
  start_control_thread(self, roster, {},
                       {met.secret, id_, std::move(met.listeners), settings_.encryption});
  if (const auto silent = control_->await_links(options_.timeout)) {
    throw Error(ErrorCode::bootstrap,
                format_text("rank {} ({}) came to the rendezvous, but has not answered rank {} for "
                            "{:g} s. It is stopped, or a firewall is in the way; "
                            "COLLECTIVES_INTERFACE chooses the network.",
                            *silent, (*roster)[*silent].process(), self, seconds(options_.timeout)),
                {*silent});
  }
  connect_to_launcher((*roster)[self]);
  return {std::make_shared<const control::GroupView>(
      control::GroupView{control::kWholeJob, 0, roster->members(), self, roster})};
}

std::optional<control::GroupEntry> Job::join(std::span<const Buffer> state, Instant deadline) {
  auto [welcome, listeners] =
      control::apply_to_job(loop_, *rendezvous_, make_member_info(), state, options_, deadline);
  const auto roster = std::make_shared<const control::Roster>(welcome.roster(settings_.tuning));
  id_ = welcome.job;
  log_ = Log(settings_.log_level, options_.log, welcome.self);
  start_control_thread(welcome.self, roster, std::move(welcome.decision),
                       {settings_.secret, id_, std::move(listeners), settings_.encryption});
  // One that stays silent is evicted meanwhile, or else is for this member's own failure detector.
  control_->await_links(std::min(2 * options_.heartbeat_timeout, options_.timeout / 2));
  std::optional<control::GroupEntry> entry = control_->await_entry();
  if (entry) connect_to_launcher((*roster)[welcome.self]);
  return entry;
}

void Job::start_control_thread(MemberId self, std::shared_ptr<const control::Roster> roster,
                               std::optional<control::Decision> last_decision,
                               control::Credentials credentials) {
  log_.write(
      LogLevel::info,
      format_text("version {}: member {} of {} ({}), with {:g} ranks to a core", version(), self,
                  roster->size(), (*roster)[self].process(), roster->ranks_per_core(self)));
  recorder_->set_identity(identity_of(id_, (*roster)[self]));
  const control::MemberConfig config{self,
                                     std::move(roster),
                                     std::move(last_decision),
                                     options_.heartbeat_timeout,
                                     options_.require_quorum,
                                     id_};
  control_.emplace(loop_, config, std::move(credentials), rendezvous_ ? &*rendezvous_ : nullptr,
                   launcher_, log_);
}

void Job::connect_to_launcher(const control::MemberInfo& self) {
  if (settings_.launcher_socket.empty()) return;
  const int socket = launcher_->connect(settings_.launcher_socket,
                                        {self.id, self.rank, options_.heartbeat_timeout.count()});
  if (socket < 0) return;
  loop_.post([this, socket] {
    launcher_watch_.emplace(loop_, socket, [this] {
      if (!launcher_->read_requests()) launcher_watch_.reset();
    });
  });
}

void Job::leave() {
  for (const NamedTransport& named : transports_) named.finish();
  control_->leave();
  if (rendezvous_) rendezvous_->leave();
  recorder_->finish();
}

void Job::require_elastic_transports() const {
  for (const NamedTransport& named : transports_) {
    if (named.transport->outlives_deaths()) continue;
    fail(ErrorCode::unsupported,
         "Options: `on_failure` is shrink, but the job's transport {} cannot outlive a member's "
         "death. Start the job itself with shrink, or with other transports.",
         named.name);
  }
}

const NamedTransport& Job::transport(std::string_view name) const {
  return *std::ranges::find(transports_, name, &NamedTransport::name);
}

}  // namespace collectives::runtime
