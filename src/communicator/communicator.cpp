#include <collectives/communicator.hpp>

#include "base/fail.hpp"
#include "communicator/admitter.hpp"
#include "communicator/batch_state.hpp"
#include "communicator/group.hpp"
#include "communicator/start_up.hpp"
#include "communicator/stragglers.hpp"
#include "runtime/allocation.hpp"

namespace collectives {

Communicator Communicator::from_environment(const Options& options) {
  return Communicator(detail::start_from_environment(options));
}

Communicator Communicator::create(const CreateOptions& how, const Options& options) {
  return Communicator(detail::start_as_told(how, options));
}

Communicator Communicator::from_mpi_handle(std::int64_t comm, const CreateOptions& how,
                                           const Options& options) {
  return Communicator(detail::start_from_mpi(comm, how, options));
}

Communicator::Communicator() noexcept = default;
Communicator::Communicator(std::shared_ptr<detail::Group> group) noexcept
    : group_(std::move(group)) {}
Communicator::Communicator(Communicator&& other) noexcept = default;
Communicator& Communicator::operator=(Communicator&& other) noexcept = default;
Communicator::~Communicator() = default;

void Communicator::set_close_timeout(std::chrono::milliseconds timeout) {
  group().lanes()->set_close_timeout(detail::checked({.timeout = timeout}).timeout);
}

int Communicator::rank() const noexcept { return group_ ? group_->view().ranks().rank : -1; }
int Communicator::size() const noexcept { return group_ ? group_->view().ranks().size : 0; }
Epoch Communicator::epoch() const { return group().view().ranks().epoch; }

int Communicator::local_rank() const {
  const control::SharedView view = group().view().get();
  return view ? (*view->roster)[view->self()].local_rank : -1;
}

MemberId Communicator::id() const {
  const control::SharedView view = group().view().get();
  return view ? view->self() : -1;
}

std::span<const MemberId> Communicator::members() const noexcept {
  const control::SharedView view = group_ ? group_->view().first_with_members() : nullptr;
  return view ? std::span(view->members) : std::span<const MemberId>();
}

Options Communicator::options() const { return group().options(); }

Block Communicator::block(std::size_t count, int rank) const {
  const int ranks = group().member_view()->size();
  detail::check_rank("block", "rank", rank, ranks);
  return block_of(count, ranks, rank);
}

int Communicator::host_of(int rank) const {
  const control::SharedView view = group().member_view();
  detail::check_rank("host_of", "rank", rank, view->size());
  return view->roster->host_of(view->members[rank]);
}

std::string_view Communicator::transport_to(int rank, MemoryKind memory) const {
  return group().transport_to(rank, memory);
}

bool Communicator::is_fused() const { return size() != 0 && group().is_fused(); }

std::shared_ptr<std::byte> Communicator::allocate_memory(std::size_t count,
                                                         std::size_t element_size,
                                                         MemoryKind memory) {
  if (memory == MemoryKind::device) {
    // No device has that much, so all ranks learn of it.
    return group().allocate_on_device(std::min(count, PTRDIFF_MAX / element_size) * element_size);
  }
  return runtime::allocate_for(group().job().transports(), count, element_size);
}

Outcome Communicator::all_reduce(Buffer data, const ReduceOptions& options) {
  return group().run(Collective::all_reduce, data, data, options,
                     [&](const detail::Arguments& arguments) {
                       return arguments.all_reduce(data, data, options);
                     });
}

Outcome Communicator::all_reduce(ConstBuffer in, Buffer out, const ReduceOptions& options) {
  return group().run(
      Collective::all_reduce, in, out, options,
      [&](const detail::Arguments& arguments) { return arguments.all_reduce(in, out, options); });
}

Outcome Communicator::reduce_scatter(ConstBuffer in, Buffer out, const ReduceOptions& options) {
  return group().run(Collective::reduce_scatter, in, out, options,
                     [&](const detail::Arguments& arguments) {
                       return arguments.reduce_scatter(in, out, options);
                     });
}

Outcome Communicator::reduce(ConstBuffer in, Buffer out, const ReduceOptions& options) {
  return group().run(group().arguments().reduce(in, out, options));
}

Outcome Communicator::broadcast(Buffer data, const RootOptions& options) {
  return group().run(
      Collective::broadcast, data, data, options,
      [&](const detail::Arguments& arguments) { return arguments.broadcast(data, options); });
}

Outcome Communicator::gather(ConstBuffer in, Buffer out, const RootOptions& options) {
  return group().run(group().arguments().gather(in, out, options));
}

Outcome Communicator::scatter(ConstBuffer in, Buffer out, const RootOptions& options) {
  return group().run(group().arguments().scatter(in, out, options));
}

Outcome Communicator::all_gather(ConstBuffer in, Buffer out, const CallOptions& options) {
  return group().run(
      Collective::all_gather, in, out, options,
      [&](const detail::Arguments& arguments) { return arguments.all_gather(in, out, options); });
}

Outcome Communicator::all_to_all(ConstBuffer in, Buffer out, const CallOptions& options) {
  return group().run(
      Collective::all_to_all, in, out, options,
      [&](const detail::Arguments& arguments) { return arguments.all_to_all(in, out, options); });
}

Outcome Communicator::all_to_all_v(ConstBuffer in, std::span<const std::size_t> send_counts,
                                   Buffer out, std::span<const std::size_t> receive_counts,
                                   const CallOptions& options) {
  return group().run(
      group().arguments().all_to_all_v(in, send_counts, out, receive_counts, options));
}

Outcome Communicator::barrier(const CallOptions& options) {
  const Buffer none(this, 0, DataType::u8, MemoryKind::host);  // A known call takes no null.
  return group().run(
      Collective::barrier, none, none, options,
      [&](const detail::Arguments& arguments) { return arguments.barrier(options); });
}

void Communicator::send(ConstBuffer data, int to, const MessageOptions& options) {
  group().run(group().arguments().send(group().member_view(), data, to, options));
}

void Communicator::receive(Buffer data, int from, const MessageOptions& options) {
  group().run(group().arguments().receive(group().member_view(), data, from, options));
}

int Communicator::receive_any(Buffer data, const MessageOptions& options) {
  int sender = -1;
  group().run(group().arguments().receive_any(group().member_view(), data, sender, options));
  return sender;
}

Request Communicator::all_reduce_async(Buffer data, const ReduceOptions& options) {
  return group().submit(group().arguments().all_reduce(data, data, options));
}

Request Communicator::all_reduce_async(LastingBuffer in, Buffer out, const ReduceOptions& options) {
  return group().submit(group().arguments().all_reduce(in, out, options));
}

Request Communicator::reduce_scatter_async(LastingBuffer in, Buffer out,
                                           const ReduceOptions& options) {
  return group().submit(group().arguments().reduce_scatter(in, out, options));
}

Request Communicator::reduce_async(LastingBuffer in, Buffer out, const ReduceOptions& options) {
  return group().submit(group().arguments().reduce(in, out, options));
}

Request Communicator::broadcast_async(Buffer data, const RootOptions& options) {
  return group().submit(group().arguments().broadcast(data, options));
}

Request Communicator::gather_async(LastingBuffer in, Buffer out, const RootOptions& options) {
  return group().submit(group().arguments().gather(in, out, options));
}

Request Communicator::scatter_async(LastingBuffer in, Buffer out, const RootOptions& options) {
  return group().submit(group().arguments().scatter(in, out, options));
}

Request Communicator::all_gather_async(LastingBuffer in, Buffer out, const CallOptions& options) {
  return group().submit(group().arguments().all_gather(in, out, options));
}

Request Communicator::all_to_all_async(LastingBuffer in, Buffer out, const CallOptions& options) {
  return group().submit(group().arguments().all_to_all(in, out, options));
}

Request Communicator::all_to_all_v_async(LastingBuffer in, std::span<const std::size_t> send_counts,
                                         Buffer out, std::span<const std::size_t> receive_counts,
                                         const CallOptions& options) {
  return group().submit(
      group().arguments().all_to_all_v(in, send_counts, out, receive_counts, options));
}

Request Communicator::barrier_async(const CallOptions& options) {
  return group().submit(group().arguments().barrier(options));
}

Request Communicator::send_async(LastingBuffer data, int to, const MessageOptions& options) {
  return group().submit(group().arguments().send(group().member_view(), data, to, options));
}

Request Communicator::receive_async(Buffer data, int from, const MessageOptions& options) {
  return group().submit(group().arguments().receive(group().member_view(), data, from, options));
}

Request Communicator::receive_any_async(Buffer data, int& sender, const MessageOptions& options) {
  return group().submit(
      group().arguments().receive_any(group().member_view(), data, sender, options));
}

Batch Communicator::batch() {
  const control::SharedView view = group().member_view();
  const Options& options = group().options();
  return Batch(std::make_unique<detail::BatchState>(
      detail::BatchState{group_,
                         view,
                         group().view().life(),
                         {*view, options.on_failure == OnFailure::shrink, options.timeout}}));
}

void Communicator::synchronize() { group().synchronize(); }
void Communicator::check() { group().check(); }

Communicator Communicator::split(int color, int key) {
  return split(color, key, group().options());
}

Communicator Communicator::split(int color, int key, const Options& options) {
  return Communicator(group().split(color, key, options));
}

Communicator Communicator::subgroup(std::span<const MemberId> members, std::string_view name) {
  return subgroup(members, name, group().options());
}

Communicator Communicator::subgroup(std::span<const MemberId> members, std::string_view name,
                                    const Options& options) {
  return Communicator(group().subgroup(members, name, options));
}

void Communicator::shrink(const ShrinkOptions& options) { group().shrinker().shrink(options); }

void Communicator::revoke() {
  const std::shared_ptr<runtime::Lanes> lanes = group().lanes();
  lanes->job().control().revoke(lanes->id(), {});
}

Outcome Communicator::admit(Buffer state) { return admit(std::span<const Buffer>(&state, 1)); }

Outcome Communicator::admit(std::span<const Buffer> state) {
  return detail::Admitter(group(), "admit").admit(state);
}

bool Communicator::is_newcomer() const noexcept { return group_ && size() == 0; }
void Communicator::rejoin() { detail::Admitter(group(), "rejoin").rejoin(); }

bool Communicator::is_replacement() const {
  return group().options().on_failure == OnFailure::replace && group().job().settings().join;
}

void Communicator::drain() {
  group().replacing_job("drain");
  group().job().request_drain();
}

Change Communicator::last_change() const { return group().view().last_change(); }

Counters Communicator::counters() const { return group().sinks().counter_set->read(); }

std::vector<Straggler> Communicator::find_stragglers(const StragglerOptions& options) {
  return detail::find_stragglers(group(), options);
}

void Communicator::mark_step(std::optional<std::uint64_t> steps_done) {
  group().sinks().journal->mark_step(steps_done);
}

void Communicator::set_objective(const Objective& objective) {
  group().sinks().journal->goodput().set_objective(objective);
}

Goodput Communicator::goodput() const {
  return group().sinks().journal->goodput().summary().goodput;
}

}  // namespace collectives
