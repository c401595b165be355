// The public classes, and the checks of their arguments.
#include <collectives/error.hpp>
#include <collectives/experts.hpp>

#include <algorithm>
#include <cmath>

#include "experts/call_check.hpp"
#include "experts/row_exchange.hpp"
#include "experts/rows_in_check.hpp"
#include "experts/values.hpp"

namespace collectives {
namespace {

using experts::CallArguments;
using experts::CallCheck;
using experts::CallName;
using experts::check_and_carry;
using experts::RowCall;
using experts::Toward;

[[noreturn]] void refuse_here(const std::string& text,
                              ErrorCode code = ErrorCode::invalid_argument) {
  throw Error(code, "expert exchange: " + text);
}

/// The members change in the same call on all ranks, so all of them throw. A replacement changes no
/// rank.
void check_members(const Communicator& comm, std::span<const MemberId> expected,
                   const char* since = "this batch was routed. Route it again") {
  if (std::ranges::equal(comm.members(), expected)) return;
  if (comm.options().on_failure == OnFailure::replace && comm.size() == std::ssize(expected))
    return;
  refuse_here(std::string("the members have changed since ") + since + ".",
              ErrorCode::membership_changed);
}

std::string error_in_count(const char* role, std::size_t count, std::size_t expected) {
  if (count == expected) return {};
  return std::string("there are ") + std::to_string(count) + " " + role +
         ", but this batch needs " + std::to_string(expected) + ".";
}

std::string error_in_buffer(const RowCall& call, const std::string& role, ConstBuffer buffer,
                            std::size_t rows) {
  if (buffer.count() % call.width != 0 || buffer.count() / call.width != rows) {
    return role + " has " + std::to_string(buffer.count()) + " elements, but this batch needs " +
           std::to_string(rows) + " rows of " + std::to_string(call.width) + ".";
  }
  if (rows == 0) return {};
  if (buffer.data() == nullptr) return role + " is null.";
  if (reinterpret_cast<std::uintptr_t>(buffer.data()) % size_of(buffer.type()) != 0) {
    return role + " is not aligned to its element.";
  }
  if (!buffer.memory()) return role + " does not say whether it is host or device memory.";
  if (buffer.memory() != call.memory) return role + " is host memory, and the other rows are not.";
  return {};
}

std::string error_in_rows(const RowCall& call, const char* role, std::size_t rows_in,
                          std::size_t rows_out) {
  if (call.width == 0) return "the rows have a width of 0.";
  if (call.in.type() != call.out.type() || size_of(call.in.type()) == 0) {
    return std::string(role) + " and `out` must have one type.";
  }
  std::string error = error_in_buffer(call, role, call.in, rows_in);
  if (error.empty()) error = error_in_buffer(call, "`out`", call.out, rows_out);
  if (!error.empty()) return error;
  if (call.stream && call.mover != nullptr) return "pass a stream or a mover, which has its own.";
  if (call.stream && call.memory == MemoryKind::host) {
    return "the rows are host memory, and streams need device memory.";
  }
  const auto in = reinterpret_cast<std::uintptr_t>(call.in.data());
  const auto out = reinterpret_cast<std::uintptr_t>(call.out.data());
  if (std::max(in, out) < std::min(in + call.in.bytes(), out + call.out.bytes())) {
    return std::string(role) + " and `out` overlap.";
  }
  return {};
}

std::string error_in_device(detail::ExpertRowExchange& exchange, const RowCall& call,
                            const char* name, const char* role) {
  if (!call.needs_own_kernels()) return {};
  try {
    exchange.device().attach(call.in, name, role);
    exchange.device().attach(call.out, name, "out");
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

MemoryKind memory_of(ConstBuffer in, ConstBuffer out) {
  const bool on_device = in.memory() == MemoryKind::device || out.memory() == MemoryKind::device;
  return on_device ? MemoryKind::device : MemoryKind::host;
}

CallArguments arguments_of(CallName name, const RowCall& call) {
  // Only host rows cross in another way with a mover, which is in one round.
  const bool has_mover = call.mover != nullptr && call.memory == MemoryKind::host;
  return {call.routing.fingerprint, name, call.out.type(), call.width, call.memory,
          has_mover ? 1 : 0};
}

}  // namespace

std::span<const int> ExpertRoutes::experts() const { return routing_->experts; }
std::span<const std::size_t> ExpertRoutes::counts() const { return routing_->counts; }
std::size_t ExpertRoutes::rows() const { return routing_->rows; }
std::span<const std::size_t> ExpertRoutes::dropped() const { return routing_->dropped; }
const ExpertReport& ExpertRoutes::report() const { return routing_->report; }

ExpertExchange::ExpertExchange(Communicator& comm, const ExpertOptions& options)
    : comm_(&comm),
      options_(options),
      row_exchange_(std::make_unique<detail::ExpertRowExchange>(comm)) {
  constexpr int kMostExperts = 1 << 24;
  if (options.experts < 1 || options.experts > kMostExperts) {
    refuse_here("`experts` is " + std::to_string(options.experts) + ", but must be 1 to 2^24.");
  }
  if (const double factor = options.capacity_factor.value_or(1);
      !std::isfinite(factor) || factor <= 0) {
    refuse_here("`capacity_factor` must be finite and above 0. Leave it out to drop nothing.");
  }
  place(options.placement);
}

ExpertExchange::ExpertExchange(ExpertExchange&& other) noexcept = default;
ExpertExchange& ExpertExchange::operator=(ExpertExchange&& other) noexcept = default;
ExpertExchange::~ExpertExchange() = default;

void ExpertExchange::place(std::span<const int> placement) {
  if (comm_->is_newcomer()) refuse_here("a newcomer must admit() first.", ErrorCode::not_admitted);
  if (!*comm_) refuse_here("the communicator has no group.");
  std::vector ranks(placement.begin(), placement.end());
  for (int rank = 0; placement.empty() && rank < comm_->size(); ++rank) {
    ranks.insert(ranks.end(), comm_->block(options_.experts, rank).count, rank);
  }
  const auto [lowest, highest] = std::ranges::minmax(ranks);
  if (std::ssize(ranks) != options_.experts || lowest < 0 || highest >= comm_->size()) {
    refuse_here("`placement` must have a rank from 0 to " + std::to_string(comm_->size() - 1) +
                " for each of the " + std::to_string(options_.experts) + " experts.");
  }
  options_.placement = std::move(ranks);
  placed_on_.assign(comm_->members().begin(), comm_->members().end());
}

ExpertRoutes ExpertExchange::route(std::span<const std::int64_t> expert_ids, std::size_t top_k) {
  check_members(*comm_, placed_on_, "the experts were placed. Call place()");
  CallCheck& check = row_exchange_->check();
  auto routing = std::make_shared<detail::ExpertRouting>(
      experts::make_routing(check, options_, expert_ids, top_k));
  check.expect(CallName::dispatch, *routing);
  return ExpertRoutes(std::move(routing));
}

void ExpertExchange::dispatch(const ExpertRoutes& routes, ConstBuffer tokens, Buffer out,
                              std::size_t width, const RowOptions& options) {
  const RowCall call{*routes.routing_,       tokens,        out,           width,
                     memory_of(tokens, out), options.mover, options.stream};
  check_members(*comm_, call.routing.members);
  std::string error =
      error_in_rows(call, "`tokens`", call.routing.tokens[comm_->rank()], call.routing.rows);
  if (error.empty()) error = error_in_device(*row_exchange_, call, "dispatch", "tokens");

  CallCheck& check = row_exchange_->check();
  const CallArguments own = arguments_of(CallName::dispatch, call);
  if (error.empty() && check.has_room_for(own)) {
    experts::dispatch_in_check(check, own, call);
    check.expect(CallName::combine, call.routing);
  } else {
    check.run(own, error);
    // Before the rows move, which can fail on one rank alone.
    check.expect(CallName::combine, call.routing);
    row_exchange_->dispatch(call);
  }
}

void ExpertExchange::combine(const ExpertRoutes& routes, ConstBuffer outputs,
                             std::span<const float> weights, Buffer out, std::size_t width,
                             const RowOptions& options) {
  const detail::ExpertRouting& routing = *routes.routing_;
  const RowCall call{routing,       outputs,       out, width, memory_of(outputs, out),
                     options.mover, options.stream};
  check_members(*comm_, routing.members);
  // Ranks cannot skip the weights' journey, since one without tokens has none either way.
  const std::vector<float> ones(weights.empty() ? routing.rank_of_choice.size() : 0, 1.0F);
  if (weights.empty()) weights = ones;

  std::string error = error_in_rows(call, "`outputs`", routing.rows, routing.tokens[comm_->rank()]);
  if (error.empty() && out.type() != DataType::f32 && out.type() != DataType::bf16) {
    error = "`outputs` holds " + std::string(to_string(out.type())) + ", not f32 or bf16.";
  }
  if (error.empty()) {
    error = error_in_count("weights", weights.size(), routing.rank_of_choice.size());
  }
  if (error.empty()) error = error_in_device(*row_exchange_, call, "combine", "outputs");

  CallCheck& check = row_exchange_->check();
  const CallArguments own = arguments_of(CallName::combine, call);
  if (error.empty() && check.has_room_for(own)) {
    experts::combine_in_check(check, own, call, weights);
  } else {
    row_exchange_->combine(call, weights,
                           check_and_carry(check, own, error, routing, weights, Toward::rows));
  }
}

std::vector<float> ExpertExchange::to_rows(const ExpertRoutes& routes,
                                           std::span<const float> of_choices) {
  const detail::ExpertRouting& routing = *routes.routing_;
  check_members(*comm_, routing.members);
  return check_and_carry(row_exchange_->check(), {routing.fingerprint, CallName::to_rows},
                         error_in_count("values", of_choices.size(), routing.rank_of_choice.size()),
                         routing, of_choices, Toward::rows);
}

std::vector<float> ExpertExchange::to_choices(const ExpertRoutes& routes,
                                              std::span<const float> of_rows) {
  const detail::ExpertRouting& routing = *routes.routing_;
  check_members(*comm_, routing.members);
  return check_and_carry(row_exchange_->check(), {routing.fingerprint, CallName::to_choices},
                         error_in_count("values", of_rows.size(), routing.rows), routing, of_rows,
                         Toward::choices);
}

void ExpertExchange::refuse(std::string_view reason) {
  // The others would throw this before they got to hear the reason.
  check_members(*comm_, placed_on_, "the experts were placed. Call place()");
  const std::string text(reason.empty() ? "the call was refused." : reason);
  row_exchange_->check().run({}, text);
  refuse_here(text);
}

}  // namespace collectives
