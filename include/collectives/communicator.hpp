#pragma once

#include <collectives/allocation.hpp>
#include <collectives/batch.hpp>
#include <collectives/buffer.hpp>
#include <collectives/options.hpp>
#include <collectives/request.hpp>
#include <collectives/telemetry.hpp>
#include <collectives/types.hpp>

#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>

namespace collectives {

namespace detail {
class Group;
struct MpiStartUp;
}  // namespace detail

struct ShrinkOptions {
  /// Members to evict from the job, such as the culprits of a `timeout`. One caller's word is
  /// enough.
  std::vector<MemberId> exclude{};
};

/// A group of processes that make the same collective calls in the same order.
///
/// One thread at a time makes a communicator's collective calls. Sends, receives and waits may come
/// from any thread, and different communicators are independent. Every call returns the right
/// result or throws Error, and touches none of its buffers afterwards.
///
/// A call is *in place* when `in` and `out` are the same range, or the smaller is exactly this
/// rank's block of the larger. Any other overlap is `invalid_argument`.
class COLLECTIVES_API Communicator {
 public:
  /// Meets the processes that the launcher started; without a launcher, a group of one. A process's
  /// nth call meets the others' nth. For a newcomer it returns at once; see admit(). With
  /// OnFailure::replace, a newcomer waits in it for any length of time, until it is given a rank.
  static Communicator from_environment(const Options& options = {});

  /// Meets as `how` says. Reads no environment unless told to, and leaves the home directory alone.
  static Communicator create(const CreateOptions& how, const Options& options = {});

  /// No group: size() is 0, rank() is -1, and every call throws `invalid_argument`.
  Communicator() noexcept;
  Communicator(Communicator&& other) noexcept;
  Communicator& operator=(Communicator&& other) noexcept;

  /// Stays until the living peers have finished this rank's last call, for up to `timeout`. With
  /// requests pending, or while an exception unwinds the stack, it returns promptly and peers treat
  /// it as a death.
  ~Communicator();

  /// Replaces `timeout` for that wait, as a call's own does for the call. It lasts until shrink().
  void set_close_timeout(std::chrono::milliseconds timeout);

  explicit operator bool() const noexcept { return group_ != nullptr; }

  // rank(), size(), epoch() and members() change only when a collective call returns or is waited
  // for, and in the same call on every member. A newcomer has a size of 0, and -1 for its ranks and
  // its id.

  [[nodiscard]] int rank() const noexcept;
  [[nodiscard]] int size() const noexcept;

  /// This process's slot among the job's processes on its host, for life and in every
  /// sub-group. A newcomer takes the lowest free one.
  [[nodiscard]] int local_rank() const;
  [[nodiscard]] MemberId id() const;
  [[nodiscard]] Epoch epoch() const;

  /// The members by rank. Valid until they next change.
  [[nodiscard]] std::span<const MemberId> members() const noexcept;

  /// As they were given, and as sub-groups inherit them, which is without the name.
  [[nodiscard]] Options options() const;

  /// The part of `count` elements that belongs to `rank`. The first count % size() are one longer.
  [[nodiscard]] Block block(std::size_t count, int rank) const;

  /// A number that is equal for ranks on one host, until the members next change.
  [[nodiscard]] int host_of(int rank) const;

  /// The name of the transport that carries data to `rank`; "self" for this rank. For device memory
  /// that may be "cuda_ipc", from the epoch's first collective on device memory.
  [[nodiscard]] std::string_view transport_to(int rank, MemoryKind memory = MemoryKind::host) const;

  /// Whether each collective on device memory is one kernel, which waits for its peers. False until
  /// the first such call of an epoch.
  [[nodiscard]] bool is_fused() const;

  /// Zero-filled host memory, which the job's ranks on this host read where it is, in the
  /// collectives of any of its groups. It is no collective call: each rank may use such memory or
  /// not, and a newcomer may ask for it. A forked child shares it, and gets no copy. Throws
  /// `unsupported` if the host cannot give that much.
  ///
  /// With MemoryKind::device it is a collective call, though each rank names its own count. Peers
  /// on this node then read the memory where it is, in this communicator's collectives, until the
  /// members change. If any rank's device cannot give that much, all throw `unsupported`.
  template <Element T>
  [[nodiscard]] Allocation<T> allocate(std::size_t count, MemoryKind memory = MemoryKind::host) {
    return {allocate_memory(count, sizeof(T), memory), count, memory};
  }

  /// Every rank ends with the reduction of every rank's input, in the same bits.
  Outcome all_reduce(Buffer data, const ReduceOptions& options = {});
  Outcome all_reduce(ConstBuffer in, Buffer out, const ReduceOptions& options = {});

  /// `out` gets block(in.count(), rank()) of the reduction.
  Outcome reduce_scatter(ConstBuffer in, Buffer out, const ReduceOptions& options = {});

  /// The root's `out` gets the reduction. Other ranks' `out` is ignored.
  Outcome reduce(ConstBuffer in, Buffer out, const ReduceOptions& options = {});

  Outcome broadcast(Buffer data, const RootOptions& options = {});

  /// The root's `out` gets size() equal blocks, in rank order. Other ranks' `out` is ignored.
  Outcome gather(ConstBuffer in, Buffer out, const RootOptions& options = {});

  /// Each rank gets its equal block of the root's `in`. Other ranks' `in` is ignored.
  Outcome scatter(ConstBuffer in, Buffer out, const RootOptions& options = {});

  /// `in` becomes block(out.count(), rank()) of every rank's `out`.
  Outcome all_gather(ConstBuffer in, Buffer out, const CallOptions& options = {});

  /// Equal block j of rank i's `in` becomes block i of rank j's `out`.
  Outcome all_to_all(ConstBuffer in, Buffer out, const CallOptions& options = {});

  /// The same with packed blocks of the given counts, one for each rank. A buffer may be longer
  /// than its blocks.
  Outcome all_to_all_v(ConstBuffer in, std::span<const std::size_t> send_counts, Buffer out,
                       std::span<const std::size_t> receive_counts,
                       const CallOptions& options = {});

  Outcome barrier(const CallOptions& options = {});

  /// Messages match in order for each peer and tag, and both sides pass the same count and type.
  /// `send` may wait for its `receive`. The peer is the member that has that rank at the call. In
  /// an elastic group, its failure is `peer_failed` for these calls alone.
  void send(ConstBuffer data, int to, const MessageOptions& options = {});
  void receive(Buffer data, int from, const MessageOptions& options = {});

  /// Receives from whichever rank has sent a message with that tag, and returns that rank. A
  /// receive that names the sender comes first. It takes host memory only, and connects to every
  /// rank.
  int receive_any(Buffer data, const MessageOptions& options = {});

  // The same calls, which never wait. A wrong argument throws at once; other errors come from the
  // request.
  Request all_reduce_async(Buffer data, const ReduceOptions& options = {});
  Request all_reduce_async(LastingBuffer in, Buffer out, const ReduceOptions& options = {});
  Request reduce_scatter_async(LastingBuffer in, Buffer out, const ReduceOptions& options = {});
  Request reduce_async(LastingBuffer in, Buffer out, const ReduceOptions& options = {});
  Request broadcast_async(Buffer data, const RootOptions& options = {});
  Request gather_async(LastingBuffer in, Buffer out, const RootOptions& options = {});
  Request scatter_async(LastingBuffer in, Buffer out, const RootOptions& options = {});
  Request all_gather_async(LastingBuffer in, Buffer out, const CallOptions& options = {});
  Request all_to_all_async(LastingBuffer in, Buffer out, const CallOptions& options = {});
  Request all_to_all_v_async(LastingBuffer in, std::span<const std::size_t> send_counts, Buffer out,
                             std::span<const std::size_t> receive_counts,
                             const CallOptions& options = {});
  Request barrier_async(const CallOptions& options = {});
  Request send_async(LastingBuffer data, int to, const MessageOptions& options = {});
  Request receive_async(Buffer data, int from, const MessageOptions& options = {});
  Request receive_any_async(Buffer data, int& sender, const MessageOptions& options = {});

  [[nodiscard]] Batch batch();

  /// Waits for all requests, detached ones too, and throws their first error.
  void synchronize();

  /// From any thread: throws the error that has broken this group, if one has. It waits for no
  /// request of a group that works. If a stream has got past a call that failed, it throws.
  void check();

  /// A collective call. Ranks of one colour form a group, ordered by key and then by rank; a
  /// negative colour gives no group. Options are inherited unless given. Those that describe the
  /// job, such as the transports, stay as they are.
  Communicator split(int color, int key);
  Communicator split(int color, int key, const Options& options);

  /// Called by `members` alone, each with the same list and name. Their ranks follow the list. It
  /// exchanges nothing, and so does not wait. If this group has failed, it throws that error. With
  /// OnFailure::replace, a founder's id stands for whoever holds its rank.
  Communicator subgroup(std::span<const MemberId> members, std::string_view name);
  Communicator subgroup(std::span<const MemberId> members, std::string_view name,
                        const Options& options);
  Communicator subgroup(std::initializer_list<MemberId> members, std::string_view name) {
    return subgroup(std::span(members.begin(), members.size()), name);
  }
  Communicator subgroup(std::initializer_list<MemberId> members, std::string_view name,
                        const Options& options) {
    return subgroup(std::span(members.begin(), members.size()), name, options);
  }

  /// Called by all survivors, to go on after an error. It breaks this group and those made from it
  /// if they still work, fails pending requests, drops unreceived messages, and restarts the call
  /// numbers. Survivors may have ended different numbers of calls before it.
  void shrink(const ShrinkOptions& options = {});

  /// From any thread: makes this group's calls throw `revoked` on every member.
  void revoke();

  /// A collective call of the job's own communicator, which lets in the newcomers that are waiting.
  /// A newcomer blocks in it until then, for up to `timeout`, and returns with the members'
  /// `state`. That must have the same counts and types on all. A member's is only read.
  Outcome admit(Buffer state);
  Outcome admit(std::span<const Buffer> state);
  Outcome admit(std::initializer_list<Buffer> state) {
    return admit(std::span(state.begin(), state.size()));
  }

  /// Until admit() has returned.
  [[nodiscard]] bool is_newcomer() const noexcept;

  /// After `evicted` or `no_quorum`, makes the job's own communicator that of a newcomer.
  void rejoin();

  /// With OnFailure::replace: whether this process has taken the rank of another.
  [[nodiscard]] bool is_replacement() const;

  /// With OnFailure::replace: asks that this process's rank be moved to a newcomer between two
  /// steps of its ProtectedState. From any thread, or from a signal handler.
  void drain();

  /// What the last change of members() was. Empty before the first.
  [[nodiscard]] Change last_change() const;

  /// Of this communicator, through all its epochs. From any thread.
  [[nodiscard]] Counters counters() const;

  /// A collective call. It judges the calls since the last one, or since the members last changed,
  /// and needs more than 8 of them. All get the same answer, with the latest member first.
  std::vector<Straggler> find_stragglers(const StragglerOptions& options = {});

  // These three are about this process in its job, on whichever of its communicators they are
  // called, and from any thread.

  /// Says that so many steps are done: by default 0 at first, and then one more than the last time.
  /// The first mark starts the clock. The time up to a mark that is no higher than an earlier one
  /// counts as redone.
  void mark_step(std::optional<std::uint64_t> steps_done = {});

  /// For the steps that are marked from now on.
  void set_objective(const Objective& objective);

  [[nodiscard]] Goodput goodput() const;

 private:
  friend class LocalDevice;
  friend class Replacer;
  friend struct detail::MpiStartUp;

  /// `comm` is the Fortran handle, since the library is built without MPI's types.
  static Communicator from_mpi_handle(std::int64_t comm, const CreateOptions& how,
                                      const Options& options);

  explicit Communicator(std::shared_ptr<detail::Group> group) noexcept;
  [[nodiscard]] detail::Group& group() const;
  std::shared_ptr<std::byte> allocate_memory(std::size_t count, std::size_t element_size,
                                             MemoryKind memory);

  std::shared_ptr<detail::Group> group_;
};

}  // namespace collectives
