#include "timeline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/fail.hpp"
#include "logs/printable.hpp"
#include "logs/trace_gaps.hpp"
#include "telemetry/quoting.hpp"

namespace collectives::cli {
namespace {

using telemetry::json_string;

/// A member is a process. Its first track has its steps and events, and each communicator has one
/// for its collectives. Sends and receives overlap, and so are asynchronous slices.
class TimelineWriter final : public logs::TraceVisitor {
 public:
  TimelineWriter(const logs::TraceSet& traces, const TimelineFilter& filter, std::FILE* out)
      : job_start_ns_(traces.started_unix_ns), filter_(filter), out_(out) {}

  void on_header(const logs::TraceHeader& header) override {
    offset_ns_ = header.started_unix_ns - job_start_ns_;
    if (member_ == header.member) return;
    member_ = header.member;
    tracks_.clear();
    last_step_ns_.reset();
    recovery_began_ns_.reset();
    steps_track_ = ++last_track_;
    describe("process_name", steps_track_,
             fmt::format("{}member {} ({}, pid {})",
                         header.rank ? fmt::format("rank {}, ", *header.rank) : "", header.member,
                         header.host, header.pid));
    describe("thread_name", steps_track_, "steps and events");
  }

  void on_group(const logs::TracedGroup& group) override { track_of(group.group, group.name); }

  void on_call(const logs::TracedCall& call) override {
    if (!keeps(call.t_ns, call.t_ns + call.time_ns)) return;
    std::uint64_t sent = 0;
    for (const logs::TracedCall::Sent& flow : call.sent) sent += flow.bytes;
    std::string arguments =
        fmt::format(R"("bytes":{},"bytes_sent":{},"waiting_us":{},"epoch":{})", call.bytes, sent,
                    in_microseconds(call.wait_ns), call.epoch);
    if (call.number) arguments += fmt::format(R"(,"number":{})", *call.number);
    if (!call.algorithm.empty()) arguments += R"(,"algorithm":)" + json_string(call.algorithm);
    if (call.peer) arguments += fmt::format(R"(,"peer":{})", *call.peer);
    if (call.is_background) arguments += R"(,"background":true)";

    const std::string name = fmt::format("{}{}", call.op, call.failed ? " (failed)" : "");
    const int track = track_of(call.group, call.group);
    if (!call.peer) return slice(name, track, call.t_ns, call.time_ns, arguments);
    const std::string identity =
        fmt::format(R"(,"cat":"message","id2":{{"local":"{}"}})", ++messages_);
    emit('b', name, track, call.t_ns, identity, arguments);
    emit('e', name, track, call.t_ns + call.time_ns, identity, "");
  }

  void on_step(const logs::TracedStep& step) override {
    const std::optional<std::int64_t> began = std::exchange(last_step_ns_, step.t_ns);
    if (!began || *began > step.t_ns || !keeps(*began, step.t_ns)) return;
    slice("step", steps_track_, *began, step.t_ns - *began, fmt::format(R"("step":{})", step.step));
  }

  void on_event(const logs::TracedEvent& event) override {
    if (event.event == "recovering" && !recovery_began_ns_) recovery_began_ns_ = event.t_ns;
    if (event.event == "resumed" || event.event == "gave_up") end_recovery(event.t_ns);
    instant(event.member ? fmt::format("member {} {}", *event.member, event.event)
                         : std::string(event.event),
            event.t_ns, event.text.empty() ? "" : R"("text":)" + json_string(event.text));
  }

  void on_dropped(const logs::TracedDrop& dropped) override {
    instant("records dropped", dropped.t_ns, fmt::format(R"("records":{})", dropped.records));
  }

 private:
  static std::string in_microseconds(std::int64_t ns) {
    return fmt::format("{}.{:03}", ns / 1000, ns % 1000);
  }

  [[nodiscard]] bool keeps(std::int64_t began_ns, std::int64_t ended_ns) const {
    return offset_ns_ + ended_ns >= filter_.from.count() &&
           offset_ns_ + began_ns <= filter_.until.count();
  }

  void end_recovery(std::int64_t t_ns) {
    const std::optional<std::int64_t> began = std::exchange(recovery_began_ns_, {});
    if (!began || *began > t_ns || !keeps(*began, t_ns)) return;
    slice("recovery", steps_track_, *began, t_ns - *began, "");
  }

  int track_of(std::string_view group, std::string_view name) {
    const auto [entry, is_new] = tracks_.try_emplace(std::string(group), last_track_ + 1);
    if (is_new) describe("thread_name", ++last_track_, name);
    return entry->second;
  }

  void describe(std::string_view what, int track, std::string_view name) {
    emit('M', what, track, 0, "", R"("name":)" + json_string(name));
  }

  void slice(std::string_view name, int track, std::int64_t t_ns, std::int64_t time_ns,
             std::string_view arguments) {
    emit('X', name, track, t_ns, R"(,"dur":)" + in_microseconds(time_ns), arguments);
  }

  void instant(std::string_view name, std::int64_t t_ns, std::string_view arguments) {
    if (keeps(t_ns, t_ns)) emit('i', name, steps_track_, t_ns, R"(,"s":"t")", arguments);
  }

  // Perfetto takes the process and the thread 0 for the kernel's, so both count from 1.
  void emit(char phase, std::string_view name, int track, std::int64_t t_ns, std::string_view more,
            std::string_view arguments) {
    fmt::print(out_, R"({}{{"ph":"{}","name":{},"pid":{},"tid":{},"ts":{}{},"args":{{{}}}}})",
               std::exchange(separator_, ",\n"), phase, json_string(name),
               std::int64_t{*member_} + 1, track, in_microseconds(offset_ns_ + t_ns), more,
               arguments);
  }

  const std::int64_t job_start_ns_;
  const TimelineFilter& filter_;
  std::FILE* out_;
  std::string_view separator_;
  int last_track_ = 0;
  std::uint64_t messages_ = 0;

  std::optional<MemberId> member_;
  std::int64_t offset_ns_ = 0;
  int steps_track_ = 0;
  std::map<std::string, int> tracks_;  // By group.
  std::optional<std::int64_t> last_step_ns_;
  std::optional<std::int64_t> recovery_began_ns_;
};

}  // namespace

void write_timeline(const logs::TraceSet& traces, const TimelineFilter& filter, std::FILE* out) {
  const auto id_of = [](const logs::MemberTrace& trace) { return trace.header().member; };
  for (const MemberId member : filter.members) {
    if (std::ranges::count(traces.members, member, id_of) == 0)
      fail(ErrorCode::invalid_argument, "member {} has no trace there.", member);
  }
  fmt::print(out, "{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n");
  TimelineWriter writer(traces, filter, out);
  logs::TraceGaps gaps(traces);
  for (const logs::MemberTrace& trace : traces.members) {
    if (filter.members.empty() || std::ranges::count(filter.members, id_of(trace)) != 0)
      gaps.read(trace, writer);
  }
  fmt::print(out, "\n]}}\n");
  for (const std::string& gap : gaps.describe())
    fmt::print(stderr, "Left out: {}\n", logs::printable(gap));
}

}  // namespace collectives::cli
