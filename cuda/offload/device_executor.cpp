#include "offload/device_executor.hpp"

#include "base/fail.hpp"
#include "engine/footprint.hpp"

namespace collectives::offload {
namespace {

std::string_view name_of(std::span<const engine::Call> calls) {
  return to_string(calls.front().signature.collective);
}

/// A batch may have been put together for other ranks.
bool suit(std::span<const engine::Call> calls, const DeviceEpoch& epoch) {
  return std::ranges::all_of(calls, [&](const engine::Call& call) {
    return call.epoch == epoch.view().epoch || !engine::depends_on_ranks(call);
  });
}

}  // namespace

std::shared_ptr<DeviceEpoch> DeviceExecutor::usable_epoch() const {
  const std::lock_guard lock(mutex_);
  return caller_may_launch_ && !epoch_->is_stopped() ? epoch_ : nullptr;
}

bool DeviceExecutor::is_stopped() const {
  const std::lock_guard lock(mutex_);
  return epoch_ && epoch_->is_stopped();
}

std::vector<MemberId> DeviceExecutor::partners() const {
  const std::lock_guard lock(mutex_);
  std::vector<MemberId> members = epoch_ ? epoch_->relay()->partners() : std::vector<int>();
  for (MemberId& member : members) member = epoch_->view().members[member];
  return members;
}

void DeviceExecutor::resume() {
  std::unique_lock lock(mutex_);
  caller_may_launch_ = epoch_ != nullptr;
  if (!caller_may_launch_) return;
  lock.unlock();
  attachment_->context().free_retired();
}

device::Event DeviceExecutor::capture(std::span<const engine::Call> calls, std::uint64_t capture) {
  if (surroundings_.supervisor->aborted()) throw_error(surroundings_.supervisor->error());
  const std::shared_ptr<DeviceEpoch> epoch = usable_epoch();
  const auto lock = epoch ? epoch->lock() : std::unique_lock<std::mutex>();
  if (!epoch || epoch->is_stopped() || !suit(calls, *epoch)) {
    fail(ErrorCode::unsupported,
         "{}: the ranks cannot map each other's memory during a capture. Make a collective on "
         "device memory before it, and again, like any batch, after each change of membership.",
         name_of(calls));
  }
  try {
    const auto launch = std::make_shared<Launch>(calls, 0, *epoch, /*undoable=*/false);
    attachment_->replays().add(epoch->host_flags_memory(), epoch->shared_view());
    return epoch->capture(launch, *calls.front().placement.stream, capture);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", name_of(calls), error.what());
  } catch (const std::runtime_error& error) {
    fail(ErrorCode::invalid_argument, "{}: the capture has failed: {}", name_of(calls),
         error.what());
  }
}

std::shared_ptr<AllocationSetup> DeviceExecutor::allocate(std::size_t bytes, std::uint64_t number) {
  attachment_->context().free_callers();
  attachment_->context().free_retired();
  auto allocation = std::make_shared<AllocationSetup>(bytes, usable_epoch());
  add_flight(number, {.allocation = allocation});
  return allocation;
}

void DeviceExecutor::add_flight(std::uint64_t number, Flight flight) {
  const std::lock_guard lock(mutex_);
  // If the epoch has ended meanwhile, undo() has not seen this one.
  if (!caller_may_launch_) flight.launch.reset();
  flights_.insert_or_assign(number, std::move(flight));
}

device::Event DeviceExecutor::launch(std::span<const engine::Call> calls, std::uint64_t number,
                                     const std::function<void()>& submit) {
  Context::Occupancy occupancy = attachment_->context().occupy();
  const std::optional<Stream> given = calls.front().placement.stream;
  const std::shared_ptr<DeviceEpoch> epoch = usable_epoch();
  const auto lock = epoch ? epoch->lock() : std::unique_lock<std::mutex>();
  bool at_once = epoch && !epoch->is_stopped() && suit(calls, *epoch);

  // An error of the device is this member's failure, which the lane reports.
  DeviceTaskPromise issued;
  const auto or_fail = [&](const auto& step) {
    try {
      step();
      return true;
    } catch (...) {
      issued.set_value(DeviceTaskFailure::current());
      return false;
    }
  };
  device::Event ready;
  std::shared_ptr<Launch> launch;
  const bool is_prepared = or_fail([&] {
    try {
      if (at_once) {
        launch =
            std::make_shared<Launch>(calls, number, *epoch, surroundings_.supervisor->elastic());
      }
    } catch (const CacheFull&) {
      at_once = false;  // By the time that the lane comes to it, earlier calls have made room.
    }
    if (!at_once || !given) ready = attachment_->mark(given);
  });
  add_flight(number, {ready, launch, issued.get_future(), std::move(occupancy)});
  submit();

  device::Event end;
  const auto issue = [&] {
    const Stream stream = given.value_or(attachment_->collective_stream().get());
    if (ready) attachment_->device().await(stream, ready);
    end = epoch->issue(launch, stream);
  };
  if (is_prepared && (!at_once || or_fail(issue))) issued.set_value(std::nullopt);
  return end;
}

bool DeviceExecutor::is_settled() {
  std::erase_if(wind_ups_, [](DeviceTask& device_task) { return has_ended(device_task); });
  return wind_ups_.empty();
}

void DeviceExecutor::start(engine::EpochContext& epoch, const Work& work) {
  std::unique_lock lock(mutex_);
  Flight& flight = flights_.at(work.number);
  lock.unlock();
  run_.emplace(Run{{work.calls.begin(), work.calls.end()}, work.number, epoch, flight});
}

Progress DeviceExecutor::advance() {
  Run& run = *run_;
  const bool is_issued = has_ended(run.flight.issued);
  if (run.flight.launch) return follow(*run.flight.launch, is_issued);
  if (!is_issued) return Progress::blocked;
  return epoch_ && !run.flight.allocation ? launch_by_device_tasks() : exchange_memory();
}

/// For the epoch if there is none, and else for the call.
Progress DeviceExecutor::exchange_memory() {
  Run& run = *run_;
  if (!run.exchange) {
    run.exchange = std::make_unique<MemoryExchange>(*attachment_, run.context,
                                                    run.calls.front().signature, run.number);
    if (epoch_) {
      run.flight.allocation->start(*run.exchange, epoch_);
    } else {
      run.ipc_setup = std::make_unique<IpcSetup>(*run.exchange, *attachment_, run.context);
    }
  }
  const Progress progress = run.exchange->advance();
  if (progress != Progress::done) return pass_on(*run.exchange, progress);
  if (epoch_) {
    run.flight.allocation->finish(*run.exchange);
    return Progress::done;
  }

  std::shared_ptr<DeviceEpoch> epoch = run.ipc_setup->conclude(surroundings_);
  if (!epoch) return Progress::advanced;
  run.ipc_setup.reset();
  run.exchange.reset();
  close_stopped_relays();
  device::HostFlags& host_flags = epoch->host_flags();
  surroundings_.supervisor->set_device_flags(
      {run.context.view()->epoch, &host_flags.gate.is_stopped, &host_flags.replayed});
  const std::lock_guard lock(mutex_);
  epoch_ = std::move(epoch);
  return Progress::advanced;
}

/// In two, since the lane must have the launch while that is being issued.
Progress DeviceExecutor::launch_by_device_tasks() {
  Run& run = *run_;
  Context& context = attachment_->context();
  if (!run.prepared) {
    run.prepared = std::make_shared<std::shared_ptr<Launch>>();
    run.preparing = context.start_device_task([prepared = run.prepared, epoch = epoch_,
                                               calls = run.calls, number = run.number,
                                               undoable = surroundings_.supervisor->elastic()] {
      const auto lock = epoch->lock();
      if (!epoch->is_stopped())
        *prepared = std::make_shared<Launch>(calls, number, *epoch, undoable);
    });
  }
  if (!has_ended(run.preparing)) return Progress::blocked;
  if (!*run.prepared) return heed_trouble();

  run.flight.launch = *run.prepared;
  run.flight.issued = context.start_device_task([launch = run.flight.launch, epoch = epoch_,
                                                 ready = run.flight.ready,
                                                 stream = attachment_->collective_stream()] {
    const auto lock = epoch->lock();
    if (epoch->is_stopped()) return;
    if (ready) epoch->context().device().await(stream.get(), ready);
    epoch->issue(launch, stream.get());
  });
  return Progress::advanced;
}

Progress DeviceExecutor::follow(const Launch& launch, bool is_issued) {
  Run& run = *run_;
  if (!std::exchange(run.is_logged, true)) {
    for (std::size_t index = 0; index < run.calls.size(); ++index) {
      const algorithms::Algorithm& algorithm = *launch.parts()[index].algorithm;
      run.context.log(run.calls[index].signature, run.number, algorithm, mix(0, algorithm.name));
    }
    return Progress::advanced;
  }
  device::HostFlags& host_flags = epoch_->host_flags();
  if (is_issued && load_acquire(host_flags.ended) >= launch.last_id()) {
    count(launch);
    return Progress::done;
  }
  const std::uint32_t pulse = load_acquire(host_flags.pulse);
  return std::exchange(pulse_, pulse) != pulse ? Progress::advanced : heed_trouble();
}

void DeviceExecutor::count(const Launch& launch) {
  engine::EpochContext& context = run_->context;
  for (std::size_t index = 0; index < run_->calls.size(); ++index) {
    const engine::Call& call = run_->calls[index];
    auto [algorithm, footprint] = launch.parts()[index];
    if (!footprint) {
      const schedule::Shape shape = engine::shape_of(call, context.view()->rank, context.machine());
      footprint = engine::footprint_of(
          *algorithm, shape, algorithms::build_schedule(*algorithm, shape), call.signature.type);
    }
    context.count(call.signature, footprint);
  }
}

Progress DeviceExecutor::heed_trouble() {
  const std::optional<KernelFault> kernel_fault = kernel_fault_in(epoch_->host_flags());
  if (!kernel_fault) return Progress::blocked;
  if (kernel_fault->trouble == device::Trouble::mismatch)
    return note_mismatch(
        {kernel_fault->peer, kernel_fault->expected_elements, kernel_fault->sent_elements});
  if (!std::exchange(has_reported_, true))
    surroundings_.supervisor->report(error_for(*kernel_fault, epoch_->view()));
  return Progress::blocked;
}

bool DeviceExecutor::read_ahead() { return run_ && run_->exchange && run_->exchange->read_ahead(); }

std::vector<int> DeviceExecutor::watch(Sleeper& sleeper) {
  sleeper.at_most(engine::kDevicePollInterval);
  if (!run_) return {};
  run_->health.poll(attachment_->context());
  if (run_->exchange) return run_->exchange->watch(sleeper);

  std::vector<int> awaited;
  for (int rank = 0; run_->is_logged && rank < run_->context.view()->size(); ++rank) {
    if (rank != epoch_->view().rank && load_acquire(waits_for(epoch_->host_flags(), rank)) != 0)
      awaited.push_back(rank);
  }
  return awaited;
}

void DeviceExecutor::end(std::uint64_t number, bool has_run) {
  run_.reset();
  if (!has_run) withdraw();
  const std::lock_guard lock(mutex_);
  const auto flight = flights_.extract(number);
  if (flight && flight.mapped().launch) flight.mapped().launch->end();
}

void DeviceExecutor::undo() {
  withdraw();
  close_stopped_relays();
}

void DeviceExecutor::close_stopped_relays() {
  for (const std::shared_ptr<Relay>& relay : std::exchange(stopped_relays_, {})) relay->close();
}

/// Some ranks may have launched the call, and their kernels wait for the others.
void DeviceExecutor::withdraw() {
  run_.reset();
  forget_mismatch();
  std::unique_lock lock(mutex_);
  std::shared_ptr<DeviceEpoch> epoch = std::exchange(epoch_, {});
  if (!epoch) return;
  caller_may_launch_ = false;
  for (auto& [number, flight] : flights_) flight.launch.reset();
  lock.unlock();

  surroundings_.supervisor->set_device_flags({});
  epoch->stop();
  stopped_relays_.push_back(epoch->relay());
  pulse_ = 0;
  wind_ups_.push_back(
      attachment_->tidy([epoch = std::move(epoch), stream = attachment_->collective_stream(),
                         abandoned = abandoned_] { epoch->wind_up(stream.get(), *abandoned); }));
}

void DeviceExecutor::abandon() {
  run_.reset();
  *abandoned_ = true;
  undo();
  const std::lock_guard lock(mutex_);
  flights_.clear();
}

}  // namespace collectives::offload
