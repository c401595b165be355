#include "telemetry/meter.hpp"

#include "base/internal_groups.hpp"

namespace collectives::telemetry {

Meter::Meter(Sinks sinks)
    : goodput_(sinks.journal->goodput()),
      trace_(sinks.journal->trace()),
      is_internal_(is_internal_group(sinks.name) && sinks.journal->job_replaces_ranks()),
      is_always_exact_(trace_ != nullptr),
      sinks_(std::move(sinks)) {}

void Meter::turn_to(const control::SharedView& view) {
  const bool is_same = view_ && view_->id == view->id && view_->epoch == view->epoch;
  if (!is_same) {
    counts_ = sinks_.counter_set->open_counts(view);
    history_ = {};
    if (trace_ != nullptr) traced_view_ = std::make_shared<NamedView>(NamedView{view, sinks_.name});
  }
  view_ = view;
}

void Meter::count_repeat_in_full(const control::SharedView& view, Activity activity,
                                 std::uint64_t number, const SharedFootprint& footprint,
                                 const Mark& mark) {
  const Reading reading = stopwatch_.stop(mark);
  count_wait(reading);
  count_if_possible([&] {
    count_run(view, activity, footprint);
    count_call(view,
               {activity, number, footprint->call_bytes, /*failed=*/false, /*is_shared=*/true},
               reading);
  });
}

void Meter::flush_waits(const Reading& reading) {
  Duration brief = std::exchange(uncounted_.time, {});
  if (!goodput_.follows_this_thread()) return;
  if (reading.time >= GoodputTracker::kLongWait) {
    brief -= reading.time;
    goodput_.add_wait(reading.began, reading.began + reading.time, stopwatch_.take_longest_stall());
  }
  goodput_.add_brief_waits(brief);
}

void Meter::close_stretch() {
  history_.close_stretch({Clock::now().time_since_epoch(), blocked()});
}

void Meter::keep_run(Activity activity, const SharedFootprint& footprint) {
  runs_.push_back({.group = traced_view_,
                   .footprint = footprint,
                   .activity = activity,
                   .bytes = footprint->call_bytes});
}

void Meter::trace_call(const Ended& call, const Reading& reading) {
  const bool has_run = !call.failed && !runs_.empty() && runs_.back().group == traced_view_ &&
                       runs_.back().activity == call.activity;
  if (!has_run) {
    runs_.push_back({.group = traced_view_,
                     .activity = call.activity,
                     .failed = call.failed,
                     .bytes = call.bytes});
  }
  // One that was refused by a broken group has taken no number.
  const bool is_numbered = std::exchange(last_traced_number_, call.number) != call.number;
  for (CallEntry& run : runs_) {
    run.number = is_numbered ? call.number : 0;
    run.reading = &run == &runs_.back() ? reading : Reading{reading.began};
    run.blocked = blocked();
    run.is_background = is_background();
    trace_->push(std::move(run));
  }
  runs_.clear();
}

void Meter::count_transfer(const control::SharedView& view, bool is_send, int peer,
                           std::uint64_t bytes, bool failed, const Reading& reading) {
  const Activity activity = is_send ? Activity::send : Activity::receive;
  LaneCounts& counts = counts_for(view);
  add(counts[activity], reading);
  if (is_send && !failed && peer != view->rank) {
    counts[activity].bytes_sent.add(bytes);
    counts.bytes_to[peer].add(bytes);
  }
  if (trace_ == nullptr) return;
  trace_->push(CallEntry{
      traced_view_, {}, activity, failed, peer, 0, bytes, reading, blocked(), is_background()});
}

}  // namespace collectives::telemetry
