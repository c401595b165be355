#include "communicator/start_up.hpp"

#include <collectives/rendezvous.hpp>
#include <collectives/standard_streams.hpp>

#include "base/fail.hpp"
#include "base/resource_limits.hpp"
#include "bootstrap/announcement.hpp"
#include "bootstrap/failure_notice.hpp"
#include "bootstrap/key_file.hpp"
#include "communicator/group.hpp"
#include "communicator/replacing_job.hpp"
#include "control/state/launcher_messages.hpp"
#include "net/key.hpp"
#include "net/listeners.hpp"
#include "runtime/job.hpp"

namespace collectives::detail {
namespace {

std::shared_ptr<detail::Group> start_job(const bootstrap::Settings& settings,
                                         const Options& options, const AllGather& all_gather) {
  raise_open_file_limit(settings.size, 1);
  std::shared_ptr<runtime::Job> job;
  try {
    job = std::make_shared<runtime::Job>(settings, options);
    const bool replaces = options.on_failure == OnFailure::replace;
    if (replaces && settings.size > 1 && !job->has_rendezvous()) {
      fail(ErrorCode::unsupported,
           "Options: `on_failure` is replace, but the job has no rendezvous where a replacement "
           "could find it.");
    }
    const auto entry = settings.join ? std::nullopt : std::optional(job->found(all_gather));
    return replaces ? ReplacingJob::start(job, options, entry) : Group::whole(job, options, entry);
  } catch (...) {
    const bool has_met = job && job->has_met();
    job.reset();  // That frees the rendezvous, and what it takes to tell the others.
    if (const Error error = current_error(); !has_met && error.code() == ErrorCode::system) {
      bootstrap::send_failure_notice(settings, error,
                                     Log(settings.log_level, options.log, settings.rank));
    }
    throw;
  }
}

/// Whatever the system refuses during start-up is a `bootstrap` error.
template <typename ReadSettings>
std::shared_ptr<detail::Group> start(const Options& given, const AllGather& all_gather,
                                     ReadSettings read) {
  try {
    const Options options = checked(given);
    reserve_standard_streams();  // Launchers' and transports' libraries open descriptors too.
    return start_job(read(), options, all_gather);
  } catch (...) {
    const Error error = current_error();
    if (error.code() != ErrorCode::system) throw;
    throw Error(ErrorCode::bootstrap, error.what());
  }
}

bool lacks_secret(const bootstrap::Settings& settings) {
  return !settings.rendezvous.empty() && settings.secret.empty();
}

/// The environment of a job whose caller says who is in it.
std::optional<std::string> how_to_run(const char* name) {
  const std::string_view variable = name;
  if (variable == bootstrap::kGlooInterfaces || variable == bootstrap::kNcclInterfaces) {
    return bootstrap::process_environment(name);
  }
  if (!variable.starts_with("COLLECTIVES_") || variable == "COLLECTIVES_RENDEZVOUS" ||
      variable == "COLLECTIVES_JOIN" || variable == control::launcher::kSocketVariable) {
    return {};
  }
  return bootstrap::process_environment(name);
}

}  // namespace

std::shared_ptr<detail::Group> start_from_environment(const Options& options) {
  return start(options, {}, [&] {
    bootstrap::Settings settings = bootstrap::read_settings(options);
    bootstrap::await_announcement(settings, checked(options).timeout);
    if (lacks_secret(settings)) bootstrap::use_users_key_file(settings);
    return settings;
  });
}

std::shared_ptr<detail::Group> start_as_told(const CreateOptions& how, const Options& options) {
  return start(options, how.all_gather, [&] {
    bootstrap::Settings settings = how.read_environment
                                       ? bootstrap::read_settings(options, how, how_to_run)
                                       : bootstrap::read_settings(options, how);
    if (!lacks_secret(settings)) return settings;
    // The home directory is out of bounds, but a rendezvous directory is shared just the same.
    const bootstrap::RendezvousAddress address =
        bootstrap::parse_rendezvous(settings.rendezvous).front();
    if (address.scheme != bootstrap::RendezvousAddress::Scheme::file) {
      fail(ErrorCode::invalid_argument,
           "create: the rendezvous {} needs a `secret`, the same on every rank, or anyone could "
           "join.",
           settings.rendezvous);
    }
    settings.secret = bootstrap::read_key_file(std::filesystem::path(address.name) / "key");
    return settings;
  });
}

std::shared_ptr<detail::Group> start_from_mpi(std::int64_t comm, const CreateOptions& how,
                                              const Options& options) {
  return start(options, how.all_gather, [&] {
    if (!options.rendezvous.empty() || options.join.value_or(false)) {
      fail(ErrorCode::invalid_argument,
           "from_mpi: the ranks meet through MPI, so leave `rendezvous` and `join` unset.");
    }
    bootstrap::Settings settings = bootstrap::read_settings(options, how, how_to_run);
    settings.mpi_comm = comm;
    return settings;
  });
}

}  // namespace collectives::detail

collectives::ReservedRendezvous collectives::reserve_rendezvous() {
  const bootstrap::Settings settings = bootstrap::read_settings({}, {}, detail::how_to_run);
  std::string interface = bootstrap::choose_interface(settings, /*one_host=*/false);
  if (interface.empty())
    interface = bootstrap::InterfaceFilter::without_bridges().choose(net::interface_addresses());
  Contact contact;
  Descriptor reservation = net::reserve_port(interface, contact);
  const std::string& address = contact.local_address;
  const std::string host = address.find(':') == std::string::npos ? address : "[" + address + "]";
  return {format_text("tcp://{}:{}", host, contact.port), net::random_name(),
          std::move(reservation)};
}
