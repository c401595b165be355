#include "settings.hpp"

#include <collectives/transport.hpp>

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <sstream>

#include "algorithms/catalogue.hpp"
#include "flags.hpp"
#include "gpus/gpus.hpp"
#include "notation/notation.hpp"
#include "operation.hpp"

namespace collectives::bench {
namespace {

bool is_all(const std::vector<std::string>& names) {
  return names.size() == 1 && names.front() == "all";
}

std::vector<std::size_t> sizes_of(const Flags& flags) {
  constexpr std::size_t kMostSizes = 100'000;

  std::vector<std::size_t> sizes;
  sizes.reserve(flags.sizes.size());
  for (const std::string& size : flags.sizes) sizes.push_back(parse_bytes(size));
  if (!sizes.empty()) return sizes;
  if (flags.duration && !flags.first_size && !flags.last_size) return {1024};

  // A default gives way to the other end, so that `-b 1G` or `-e 4` is enough.
  std::size_t first = parse_bytes(flags.first_size.value_or("8"));
  std::size_t last = parse_bytes(flags.last_size.value_or("64M"));
  if (!flags.first_size) first = std::min(first, last);
  if (!flags.last_size) last = std::max(first, last);
  if (first > last) {
    throw UsageError(fmt::format("the first size (-b {}) is above the last (-e {}).", first, last));
  }

  if (flags.step) {
    const std::size_t step = parse_bytes(*flags.step);
    if (step == 0 || (last - first) / step > kMostSizes) {
      throw UsageError(fmt::format("-i {} gives more than {} sizes.", step, kMostSizes));
    }
    for (std::size_t size = first; size <= last; size += step) sizes.push_back(size);
    return sizes;
  }
  if (first == 0) sizes.push_back(first++);
  for (std::size_t size = first; size <= last; size *= flags.factor) {
    sizes.push_back(size);
    if (size > last / flags.factor) break;
  }
  return sizes;
}

template <typename Enum>
std::vector<Enum> choices(const std::vector<std::string>& names, int count,
                          Enum (*parse)(std::string_view)) {
  std::vector<Enum> chosen(is_all(names) ? count : names.size());
  for (std::size_t index = 0; index < chosen.size(); ++index) {
    chosen[index] = is_all(names) ? static_cast<Enum>(index) : parse(names[index]);
  }
  return chosen;
}

/// `all` leaves out the pairs that are not defined.
std::vector<TypeAndOp> kinds_of(const Flags& flags, Operation operation) {
  std::vector<DataType> types = choices(flags.types, kDataTypeCount, parse_type);
  std::vector<ReduceOp> ops = choices(flags.ops, kReduceOpCount, parse_reduce_op);
  if (!reduces(operation)) ops = {ReduceOp::sum};
  if (operation == Operation::barrier) types.resize(1);

  std::vector<TypeAndOp> kinds;
  for (const DataType type : types) {
    for (const ReduceOp op : ops) {
      if (supports(type, op)) {
        kinds.push_back({type, op});
      } else if (!is_all(flags.types) && !is_all(flags.ops)) {
        throw UsageError(fmt::format("{} is not defined for {}.", to_string(op), to_string(type)));
      }
    }
  }
  return kinds;
}

int parse_root(const std::string& text) {
  int root = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), root);
  if (error != std::errc{} || *end != 0 || root < 0) {
    throw UsageError(fmt::format("-r takes a rank or 'rotate', not '{}'.", text));
  }
  return root;
}

void require_among(const std::string& name, const std::vector<std::string>& known,
                   std::string_view what) {
  if (std::ranges::find(known, name) == known.end()) {
    throw UsageError(
        fmt::format("there is no {} '{}'. Choose from {}.", what, name, fmt::join(known, ", ")));
  }
}

std::vector<std::string> algorithms_of(const Flags& flags, Operation operation) {
  std::vector<std::string> known{std::string(kAutoAlgorithm)};
  if (operation != Operation::sendrecv) {
    for (const algorithms::Algorithm& row : algorithms::algorithms_for(collective_of(operation))) {
      known.emplace_back(row.name);
    }
  }
  if (is_all(flags.algorithms)) return known;
  for (const std::string& name : flags.algorithms) {
    require_among(name, known, fmt::format("{} algorithm", name_of(operation)));
  }
  return flags.algorithms;
}

/// The library would refuse a wrong name too, but on every rank.
void check_transports(const std::string& list) {
  if (list.empty() || list == "auto") return;
  std::vector<std::string> known;
  for (const TransportStatus& status : probe_transports()) known.push_back(status.name);
  known.emplace_back(kSharingTransport);
  std::istringstream names(list);
  for (std::string name; std::getline(names, name, ',');) require_among(name, known, "transport");
}

std::chrono::milliseconds positive_time(std::string_view flag, const std::string& text) {
  const std::chrono::milliseconds time = parse_time(text);
  if (time.count() == 0) throw UsageError(fmt::format("{} must be at least 1ms.", flag));
  return time;
}

Options options_of(const Flags& flags) {
  check_transports(flags.transport);
  Options options{.on_failure = flags.on_failure == "shrink" ? OnFailure::shrink : OnFailure::raise,
                  .transport = flags.transport};
  if (flags.timeout) options.timeout = positive_time("--timeout", *flags.timeout);
  if (flags.heartbeat_timeout) {
    options.heartbeat_timeout = positive_time("--heartbeat-timeout", *flags.heartbeat_timeout);
  }
  return options;
}

void check_one_mpi(const std::vector<std::string>& peers) {
  // oneCCL loads Intel MPI.
  constexpr std::array kMpis{"mpi", "mpich", "impi", "mpich5", "openmpi5", "oneccl"};
  std::vector<std::string_view> named;
  for (const char* name : kMpis) {
    if (std::ranges::count(peers, name) > 0) named.emplace_back(name);
  }
  if (named.size() > 1) {
    throw UsageError(fmt::format(
        "one process cannot hold two MPIs. Time {} and {} in separate jobs.", named[0], named[1]));
  }
}

}  // namespace

Settings parse_settings(int argc, char** argv) {
  const Flags flags = parse_flags(argc, argv);
  const Operation operation = parse_operation(flags.operation);
  const int root = flags.root == "rotate" ? 0 : parse_root(flags.root);

  const bool on_device = flags.device == "cuda";
  if (flags.no_graphs && !on_device) throw UsageError("--no-graphs needs --device cuda.");
  if (flags.allocated && on_device) throw UsageError("--allocated is for host memory.");

  // Three operations have only one form, which is timed whatever --placement says.
  const bool only_in = operation == Operation::broadcast;
  const bool only_out = operation == Operation::barrier || operation == Operation::sendrecv;
  Settings settings{
      .operation = operation,
      .sizes = sizes_of(flags),
      .kinds = kinds_of(flags, operation),
      .root = has_root(operation) ? root : 0,
      .rotate = has_root(operation) && flags.root == "rotate",
      .out_of_place = only_out || (!only_in && flags.placement != "in"),
      .in_place = only_in || (!only_out && flags.placement != "out"),
      .memory = on_device ? MemoryKind::device : MemoryKind::host,
      .allocated = flags.allocated,
      .graphs = on_device && !flags.no_graphs,
      .iterations = flags.iterations,
      .warm_up = flags.warm_up,
      .checks = flags.checks,
      .batches = flags.batches,
      .single_calls = flags.single_calls,
      .rewrite = flags.rewrite,
      .group_sizes = flags.ranks,
      .algorithms = algorithms_of(flags, operation),
      .options = options_of(flags),
      .peers = flags.against,
      .json_path = flags.json_path,
      .arguments = {argv, argv + argc},
      .plan = parse_fault_plan(flags.faults, flags.seed),
  };
  check_one_mpi(flags.against);
  if (flags.duration) {
    settings.duration = positive_time("--duration", *flags.duration);
    if (operation == Operation::sendrecv) throw UsageError("--duration needs a collective.");
  }
  if (operation == Operation::barrier) settings.sizes = {0};
  return settings;
}

}  // namespace collectives::bench
