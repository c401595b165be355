#include "bootstrap/settings.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/fail.hpp"
#include "bootstrap/launchers.hpp"
#include "bootstrap/rendezvous_address.hpp"
#include "control/state/launcher_messages.hpp"

namespace collectives::bootstrap {
namespace {

constexpr std::array<std::string_view, 4> kLogLevels{"off", "warn", "info", "debug"};

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(letter & 0xff));
  return lower;
}

template <auto field>
std::optional<std::string> text_option(const Options& options) {
  return (options.*field).empty() ? std::nullopt : std::optional(options.*field);
}

template <auto field>
std::optional<std::string> number_option(const Options& options) {
  return options.*field ? std::optional(std::to_string(*(options.*field))) : std::nullopt;
}

std::optional<std::string> log_option(const Options& options) {
  if (!options.log_level) return {};
  const auto level = static_cast<std::size_t>(*options.log_level);
  return level < kLogLevels.size() ? std::string(kLogLevels[level]) : std::to_string(level);
}

std::optional<std::string> join_option(const Options& options) {
  return options.join ? std::optional(std::string(*options.join ? "1" : "0")) : std::nullopt;
}

const char* store_join(const std::string& text, Settings& settings) {
  settings.join = text == "1";
  return settings.join || text == "0" ? nullptr : "1 or 0";
}

template <auto field>
const char* store_text(const std::string& text, Settings& settings) {
  settings.*field = text;
  return nullptr;
}

const char* store_rank(const std::string& text, Settings& settings) {
  const auto rank = parse_integer(text, 0, kMostRanks - 1);
  settings.rank = rank.value_or(0);
  return rank ? nullptr : "a whole number from 0 to 65535";
}

const char* store_size(const std::string& text, Settings& settings) {
  const auto size = parse_integer(text, 1, kMostRanks);
  settings.size = size.value_or(1);
  return size ? nullptr : "a whole number from 1 to 65536";
}

const char* store_trace_mib(const std::string& text, Settings& settings) {
  const auto mib = parse_integer(text, 1, 1 << 20);
  settings.trace_mib = mib.value_or(1);
  return mib ? nullptr : "a whole number from 1 to 1048576";
}

const char* store_rendezvous(const std::string& text, Settings& settings) {
  settings.rendezvous = text;
  if (!parse_rendezvous(text).empty()) return nullptr;
  return "file:///a/directory, tcp://host:port or local://name (of up to 64 characters)";
}

const char* store_transports(const std::string& text, Settings& settings) {
  const std::string list = lower_case(text);
  if (list == "auto") return nullptr;
  for (std::size_t begin = 0; begin <= list.size();) {
    const std::size_t end = std::min(list.find(',', begin), list.size());
    const std::string name(trimmed(std::string_view(list).substr(begin, end - begin)));
    if (name.empty() || name == "auto" || std::ranges::count(settings.transports, name) != 0) {
      return "auto, or a list of different transports such as shm,tcp";
    }
    settings.transports.push_back(name);
    begin = end + 1;
  }
  return nullptr;
}

const char* store_log_level(const std::string& text, Settings& settings) {
  const auto* level = std::ranges::find(kLogLevels, lower_case(text));
  if (level == kLogLevels.end()) return "off, warn, info or debug";
  settings.log_level = static_cast<LogLevel>(level - kLogLevels.begin());
  return nullptr;
}

/// For an enumeration of never, automatic and always.
template <auto field>
const char* store_when(const std::string& text, Settings& settings) {
  constexpr std::array<std::string_view, 3> kNames{"never", "auto", "always"};
  const auto* name = std::ranges::find(kNames, lower_case(text));
  if (name == kNames.end()) return "auto, never or always";
  settings.*field =
      static_cast<std::remove_reference_t<decltype(settings.*field)>>(name - kNames.begin());
  return nullptr;
}

constexpr std::array kVariables{
    Variable{"COLLECTIVES_RANK", "rank", false, number_option<&Options::rank>, store_rank},
    Variable{"COLLECTIVES_SIZE", "size", false, number_option<&Options::size>, store_size},
    Variable{"COLLECTIVES_RENDEZVOUS", "rendezvous", false, text_option<&Options::rendezvous>,
             store_rendezvous},
    Variable{"COLLECTIVES_JOIN", "join", false, join_option, store_join},
    Variable{"COLLECTIVES_SECRET", "secret", true, text_option<&Options::secret>,
             store_text<&Settings::secret>},
    Variable{"COLLECTIVES_TRANSPORT", "transport", false, text_option<&Options::transport>,
             store_transports},
    Variable{"COLLECTIVES_INTERFACE", "network_interface", false,
             text_option<&Options::network_interface>, store_text<&Settings::network_interface>},
    Variable{"COLLECTIVES_ENCRYPT", "encrypt", false, text_option<&Options::encrypt>,
             store_when<&Settings::encryption>},
    Variable{"COLLECTIVES_FUSED", "fused", false, text_option<&Options::fused>,
             store_when<&Settings::fusing>},
    Variable{"COLLECTIVES_TUNING", "tuning", false, text_option<&Options::tuning>,
             store_text<&Settings::tuning_file>},
    Variable{"COLLECTIVES_TRACE", "trace", false, text_option<&Options::trace>,
             store_text<&Settings::trace_directory>},
    Variable{"COLLECTIVES_TRACE_MIB", "trace_mib", false, number_option<&Options::trace_mib>,
             store_trace_mib},
    Variable{"COLLECTIVES_METRICS", "metrics", false, text_option<&Options::metrics>,
             store_text<&Settings::metrics_directory>},
    Variable{"COLLECTIVES_LOG", "log_level", false, log_option, store_log_level},
};
constexpr const Variable& kRank = kVariables[0];
constexpr const Variable& kSize = kVariables[1];

/// Stores the option, or else the variable, or else the launcher's `fallback` variable. Returns
/// where the value came from; empty if there was none.
std::string read_variable(const Variable& variable, const char* fallback, const Options& options,
                          const Environment& environment, Settings& settings) {
  std::string origin = std::string("the option ") + variable.option;
  std::optional<std::string> value = variable.from_options(options);
  for (const char* name : {variable.name, fallback}) {
    if (value || name == nullptr) continue;
    origin = name;
    value = environment(name);
  }
  // A file of settings that was saved on Windows leaves a carriage return on each value.
  const std::string text(trimmed(value.value_or("")));
  if (text.empty()) return {};
  if (const char* expected = variable.store(text, settings)) {
    fail(ErrorCode::invalid_argument, "{} is \"{}\", but must be {}.", origin, text, expected);
  }
  return origin;
}

/// `rank` and `size` say where each came from.
void check_rank_and_size(const Settings& settings, const std::string& rank,
                         const std::string& size) {
  if (size.empty() && !rank.empty()) {
    fail(ErrorCode::invalid_argument, "{} is set, but {} is not.", rank, kSize.name);
  }
  if (rank.empty() && settings.size > 1) {
    fail(ErrorCode::invalid_argument, "{} is set, but {} is not.", size, kRank.name);
  }
  if (settings.rank >= settings.size) {
    fail(ErrorCode::invalid_argument, "{} is {}, but must be less than {}, which is {}.", rank,
         settings.rank, size, settings.size);
  }
}

constexpr const char* kToRunAlone = "To run alone, set COLLECTIVES_RANK=0 and COLLECTIVES_SIZE=1.";

/// For a process whose launcher has given it a size of 1.
void require_no_larger_launch(const Launcher& launcher, const Environment& environment) {
  if (launcher.may_be_outside == nullptr || !launcher.may_be_outside(environment)) return;
  if (const char* other = find_larger_launch(environment)) {
    fail(ErrorCode::bootstrap,
         "{} is 1, but {} is \"{}\", as for one of several processes. Unset the variable that is "
         "inherited, or set COLLECTIVES_RANK and COLLECTIVES_SIZE. {}",
         launcher.size, other, *environment(other), kToRunAlone);
  }
}

/// For a process that has been given no size. It is a group of one only if no launcher started it.
void require_no_launcher(const Launcher& launcher, const Environment& environment) {
  if (launcher.name != nullptr) {
    fail(ErrorCode::bootstrap,
         "{} is set, but the launcher ({}) does not say how many ranks it has started. Set "
         "COLLECTIVES_SIZE to their number. {}",
         launcher.rank, launcher.name, kToRunAlone);
  }
  if (const char* mark = find_launcher_mark(environment)) {
    fail(ErrorCode::bootstrap,
         "{} is \"{}\", as for one of several processes, but no launcher has given this one a rank "
         "and a size. Start it with one, such as torchrun, or set COLLECTIVES_RANK, "
         "COLLECTIVES_SIZE and COLLECTIVES_RENDEZVOUS. {}",
         mark, *environment(mark), kToRunAlone);
  }
}

Settings read_all(const Options& options, const Environment& environment) {
  Settings settings{.log_level = options.log ? LogLevel::info : LogLevel::off};
  for (const Variable& variable : std::span(kVariables).subspan(2)) {
    read_variable(variable, nullptr, options, environment, settings);
  }
  if (settings.network_interface.empty())
    settings.interface_filter = InterfaceFilter::read(environment);
  settings.launcher_socket = environment(control::launcher::kSocketVariable).value_or("");

  const Launcher launcher = detect_launcher(environment).value_or(Launcher{});
  // A newcomer needs no size, and must not fail for the lack of a PMIx to ask.
  const char* launchers_size =
      settings.join && launcher.size == kPmixJobSize ? nullptr : launcher.size;
  const std::string rank = read_variable(kRank, launcher.rank, options, environment, settings);
  const std::string size = read_variable(kSize, launchers_size, options, environment, settings);
  if (!settings.join) {
    if (size.empty()) require_no_launcher(launcher, environment);
    check_rank_and_size(settings, rank, size);
  }

  // A launcher's key is known to its own ranks alone, so it serves only if they are the whole job.
  if (launchers_size != nullptr && size == launchers_size) {
    if (settings.size == 1 && !settings.join) require_no_larger_launch(launcher, environment);
    settings.launcher = launcher.name;
    if (settings.secret.empty() && launcher.secret != nullptr) {
      settings.secret = environment(launcher.secret).value_or("");
    }
  }
  if (settings.rendezvous.empty() && (settings.size > 1 || settings.join)) {
    const auto [address, job_name] = launcher.rendezvous(settings.size, environment);
    // An announcement takes all of the launcher's ranks, and reaches no one else.
    if (!is_announced(address) || (!settings.launcher.empty() && !settings.join)) {
      settings.rendezvous = address;
      settings.job_name = job_name;
    }
  }
  return settings;
}

}  // namespace

std::string choose_interface(const Settings& settings, bool one_host) {
  if (one_host || !settings.interface_filter) return settings.network_interface;
  return settings.interface_filter->choose(net::interface_addresses());
}

std::span<const Variable> variables() { return kVariables; }

Settings read_settings(const Options& options, const Environment& environment) {
  Settings settings = read_all(options, environment);
  if (settings.join && settings.rendezvous.empty()) {
    fail(ErrorCode::bootstrap, "a newcomer needs COLLECTIVES_RENDEZVOUS, set as its job has it.");
  }
  if (settings.size > 1 && settings.rendezvous.empty()) {
    fail(ErrorCode::bootstrap,
         "the {} ranks have nowhere to meet. Set COLLECTIVES_RENDEZVOUS to tcp://host:port on one "
         "of the job's hosts, or to file:///a/directory that all of them share.",
         settings.size);
  }
  return settings;
}

Settings read_settings(const Options& options, const CreateOptions& how,
                       const Environment& environment) {
  Options merged = options;
  merged.join = how.join || options.join.value_or(false);
  merged.rank = *merged.join ? 0 : how.rank;
  merged.size = *merged.join ? 1 : how.size;
  if (!how.rendezvous.empty()) merged.rendezvous = how.rendezvous;
  if (!how.secret.empty()) merged.secret = how.secret;
  Settings settings = read_all(merged, environment);
  if (settings.join && (settings.rendezvous.empty() || how.all_gather)) {
    fail(ErrorCode::invalid_argument, "create: a newcomer needs its job's rendezvous.");
  }
  if (settings.size > 1 && settings.rendezvous.empty() == !how.all_gather) {
    fail(ErrorCode::invalid_argument, "create: give either a rendezvous or an all_gather.");
  }
  return settings;
}

}  // namespace collectives::bootstrap
