#include "engine/host_executor.hpp"

namespace collectives::engine {

[[gnu::always_inline]] inline void HostExecutor::start_plan(const Call& call,
                                                            const Signature& logged_as,
                                                            Backup* backup) {
  const Plan& plan = epoch_->plans().plan_for(call);
  Binding binding = binding_for(call, epoch_->size());
  binding.hash = epoch_->log(logged_as, work_.number, *plan.algorithm, plan.algorithm_hash);
  binding.backup = backup;
  if (call.set_aside_bytes != 0) [[unlikely]] {
    set_aside_.assign(call.in, call.in + call.set_aside_bytes);
    binding.in = set_aside_.data();
  }
  runner_.start(plan, binding);
}

[[gnu::always_inline]] inline void HostExecutor::start_collective() {
  const Call& call = work_.calls[index_];
  const bool needs_backup = work_.is_undoable && overwrites_input(work_.calls, index_);
  start_plan(call, call.signature, needs_backup ? &backup_ : nullptr);
}

void HostExecutor::start(EpochContext& epoch, const Work& work) {
  epoch_ = &epoch;
  work_ = work;
  index_ = 0;
  start_collective();
}

void HostExecutor::take_over(EpochContext& epoch, const Work& work, std::size_t unfinished) {
  epoch_ = &epoch;
  work_ = work;
  index_ = 0;
  const Plan& plan = epoch.plans().plan_for(work.calls.front());
  Binding binding = binding_for(work.calls.front(), epoch.size());
  binding.hash = epoch.hash();
  runner_.start(plan, binding);
  runner_.skip(plan.operations.size() - unfinished);
}

void HostExecutor::start_internal(EpochContext& epoch, const Call& call, const Signature& logged_as,
                                  std::uint64_t number) {
  epoch_ = &epoch;
  work_ = {.number = number};
  start_plan(call, logged_as, nullptr);
}

void HostExecutor::start_commit(EpochContext& epoch) {
  work_ = {};
  runner_.start(epoch.plans().plan_for(Call(Collective::barrier, DataType::u8, 0, {})),
                {.hash = mix(epoch.hash(), 0)});
}

Progress HostExecutor::advance() {
  const Progress progress = runner_.advance();
  if (progress != Progress::done) return pass_on(runner_, progress);
  if (work_.calls.empty()) return Progress::done;

  epoch_->count(work_.calls[index_].signature, runner_.plan().footprint);
  if (!set_aside_.empty()) [[unlikely]] {
    set_aside_ = std::vector<std::byte>();
  }
  return index_ + 1 == work_.calls.size() ? Progress::done : start_next();
}

[[gnu::noinline]] Progress HostExecutor::start_next() {
  ++index_;
  start_collective();
  return Progress::advanced;
}

void HostExecutor::undo() {
  backup_.restore();
  runner_ = {};
  set_aside_ = std::vector<std::byte>();
  forget_mismatch();
}

}  // namespace collectives::engine
