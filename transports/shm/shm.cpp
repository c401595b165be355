#include "shm/shm.hpp"

#include "shm/ends.hpp"

namespace collectives::shm {
namespace {

constexpr std::size_t kLongLapBytes = std::size_t{16} << 10;

/// The kernel pins every page that it copies, which costs more than a second copy through a ring
/// that stays in a fast cache. On Intel's processors only a core's own is fast, and the rings of
/// more than two ranks outgrow it. Elsewhere, a tuning finds out by trying chunks of a whole
/// window.
std::size_t least_single_copy_bytes([[maybe_unused]] std::size_t group_size) {
#if defined(__x86_64__)
  if (group_size > 2 && __builtin_cpu_is("intel")) return std::size_t{64} << 10;
#endif
  return kWindowBytes;
}

class ShmChannel final : public Channel {
 public:
  ShmChannel(ChannelContext& context, const Mapper& mapper, const Arena& arena)
      : context_(context), mapper_(mapper), arena_(arena), pairs_(context.members().size()) {
    if (!may_multicast()) return;
    shared_segment_ = create_segment(kRingBytes);
    shared_ring_ = mapper(shared_segment_, kRingBytes);
  }

  Progress send(std::span<const Peer> to, const Outgoing& message) override {
    if (message.envelope.bytes > kInlineBytes) return send_beside_cells(to, message);
    if (!have_free_cells(to)) return Progress::blocked;
    publish(to, message, {});
    return Progress::done;
  }

  std::byte* lend(std::span<const Peer> to, std::size_t bytes) override {
    // RingSpace repeats an offer until it is taken, so send() will find this room again.
    PayloadSlot slot;
    return bytes > kInlineBytes && have_free_cells(to) ? find_room(to, bytes, slot) : nullptr;
  }

  Progress peek(Peer from, Envelope& envelope, const std::byte*& data) override {
    ReadEnd* end = read_end(from);
    const Cell* cell = end != nullptr ? end->next() : nullptr;
    if (cell == nullptr) return Progress::blocked;
    envelope = {cell->stamp, cell->bytes};
    data = end->payload_of(*cell);
    if (data != nullptr) [[likely]] {
      return Progress::done;
    }
    end->refuse();
    return Progress::advanced;
  }

  void release(Peer from) override { pairs_[from]->read->release(); }

  Progress receive(Peer from, const Incoming& into, Envelope& found) override {
    ReadEnd* end = read_end(from);
    const Cell* cell = end != nullptr ? end->next() : nullptr;
    if (cell == nullptr) return Progress::blocked;
    found = {cell->stamp, cell->bytes};
    if (found != into.expected) return Progress::done;

    if (const std::byte* payload = end->payload_of(*cell)) {
      copy_bytes(into.data, payload, found.bytes, into.stores);
      if (end->next() == nullptr) return Progress::blocked;
    } else if (!end->pull(*cell, into.data)) {
      end->refuse();
      return Progress::advanced;
    }
    end->release();
    return Progress::done;
  }

  bool is_intact(Peer from) override { return pairs_[from]->read->next() != nullptr; }

  Progress flush(Peer to) override {
    Pair* pair = pairs_[to].get();
    return pair != nullptr && pair->write && pair->write->shows_arena() ? Progress::blocked
                                                                        : Progress::done;
  }

  void watch(Peer peer, Direction direction, Sleeper& sleeper) override {
    Pair* pair = pair_with(peer);
    if (pair == nullptr) return;
    if (!arm(*pair, direction, sleeper)) {
      context_.report_broken(peer, "it was closed from the other end");
    }
    // Any reader may be the one that holds the shared ring.
    if (direction == Direction::send && std::exchange(shared_ring_was_full_, false)) {
      for (Pair* other : written_) arm(*other, direction, sleeper);
    }
  }

 private:
  struct Pair {
    explicit Pair(Descriptor socket) : doorbell(std::move(socket)) {}

    Doorbell doorbell;
    std::optional<ReadEnd> read;
    std::optional<WriteEnd> write;
  };

  [[nodiscard]] bool may_multicast() const { return pairs_.size() > 2; }

  /// Null until the connection is made.
  Pair* pair_with(Peer peer) {
    std::unique_ptr<Pair>& pair = pairs_[peer];
    if (!pair) {
      if (Descriptor socket = context_.connect(peer, SocketKind::local)) {
        pair = std::make_unique<Pair>(std::move(socket));
      }
    }
    return pair.get();
  }

  WriteEnd* write_end(Peer peer) {
    Pair* pair = pairs_[peer].get();
    return pair != nullptr && pair->write ? &*pair->write : open_write_end(peer);
  }

  [[gnu::cold]] WriteEnd* open_write_end(Peer peer) {
    Pair* pair = pair_with(peer);
    if (pair == nullptr) return nullptr;
    const Descriptor segment = create_segment(sizeof(LinkSegment));
    pair->write.emplace(mapper_(segment, sizeof(LinkSegment)), pair->doorbell);
    pair->doorbell.send_segments(segment, arena_.file(), shared_segment_);
    written_.push_back(pair);
    return &*pair->write;
  }

  ReadEnd* read_end(Peer peer) {
    Pair* pair = pairs_[peer].get();
    return pair != nullptr && pair->read ? &*pair->read : open_read_end(peer);
  }

  [[gnu::cold]] ReadEnd* open_read_end(Peer peer) {
    Pair* pair = pair_with(peer);
    if (pair == nullptr) return nullptr;
    drain(*pair);
    return pair->read ? &*pair->read : nullptr;
  }

  void drain(Pair& pair) {
    if (const auto segments = pair.doorbell.drain(); segments && !pair.read) {
      const auto& [link, arena, shared_ring] = *segments;
      pair.read.emplace(mapper_(link, sizeof(LinkSegment)), arena,
                        may_multicast() ? mapper_(shared_ring, kRingBytes) : Mapping(),
                        pair.doorbell);
    }
  }

  /// Asks for every link, so that missing ones are made side by side.
  [[gnu::always_inline]] bool have_free_cells(std::span<const Peer> to) {
    bool all = true;
    for (const Peer peer : to) {
      WriteEnd* end = write_end(peer);
      all &= end != nullptr && end->has_free_cell();
    }
    return all;
  }

  [[gnu::always_inline]] void publish(std::span<const Peer> to, const Outgoing& message,
                                      const PayloadSlot& slot) {
    for (const Peer peer : to) pairs_[peer]->write->publish(message, slot);
  }

  [[gnu::noinline]] Progress send_beside_cells(std::span<const Peer> to, const Outgoing& message) {
    const std::size_t bytes = message.envelope.bytes;
    if (const auto offset = message.lasts ? arena_.offset_of(message.data, bytes) : std::nullopt) {
      if (!have_free_cells(to)) return Progress::blocked;
      publish(to, message, {PayloadArea::arena, *offset});
      return Progress::done;
    }
    if (message.may_wait && message.prefers_one_copy && to.size() == 1 &&
        bytes >= least_single_copy_bytes(pairs_.size())) {
      if (const auto progress = send_in_place(to.front(), message)) return *progress;
    }
    if (!have_free_cells(to)) return Progress::blocked;

    PayloadSlot slot;
    std::byte* room = find_room(to, bytes, slot);
    if (room == nullptr) return Progress::blocked;
    WriteEnd* only = to.size() == 1 ? &*pairs_[to.front()]->write : nullptr;
    if (room != message.data)
      (only != nullptr ? only->writer : shared_writer_).copy(room, message.data, bytes);
    publish(to, message, slot);

    (only != nullptr ? only->space : shared_space_).take(bytes);
    return Progress::done;
  }

  std::byte* find_room(std::span<const Peer> to, std::size_t bytes, PayloadSlot& slot) {
    const auto position_of = [](const PayloadSlot* oldest) {
      return oldest != nullptr ? std::optional(oldest->position) : std::nullopt;
    };
    if (to.size() == 1) {
      WriteEnd& end = *pairs_[to.front()]->write;
      const auto position = end.space.find(bytes, lap_for(bytes), [&] {
        return position_of(end.oldest_in(PayloadArea::link_ring));
      });
      if (!position) return nullptr;
      slot = {PayloadArea::link_ring, *position};
      return end.ring() + *position;
    }
    const auto position =
        shared_space_.find(bytes, lap_for(bytes), [&] { return position_of(oldest_shared()); });
    shared_ring_was_full_ = !position;
    if (!position) return nullptr;
    slot = {PayloadArea::shared_ring, *position, ++shared_age_};
    return shared_ring_.get() + *position;
  }

  /// A line is cheaper to write again once it has left its reader's own cache, so large payloads go
  /// round as long a lap as lets all the rings of the group stay in a shared one.
  [[nodiscard]] std::size_t lap_for(std::size_t bytes) const {
    return bytes >= kLongLapBytes ? kRingBytes / (written_.size() * written_.size()) : 0;
  }

  const PayloadSlot* oldest_shared() {
    const PayloadSlot* oldest = nullptr;
    for (Pair* pair : written_) {
      const PayloadSlot* held = pair->write->oldest_in(PayloadArea::shared_ring);
      if (held != nullptr && (oldest == nullptr || held->age < oldest->age)) oldest = held;
    }
    return oldest;
  }

  /// Lets the reader copy from where the payload is. Empty if it must go through a ring instead.
  std::optional<Progress> send_in_place(Peer to, const Outgoing& message) {
    WriteEnd* end = write_end(to);
    if (end == nullptr) return Progress::blocked;
    if (end->exposed) {
      if (end->unreleased() != 0) return Progress::blocked;
      end->exposed = false;
      if (!end->reader_refuses()) return Progress::done;
    }
    if (end->reader_refuses()) return {};
    if (!end->has_free_cell()) return Progress::blocked;
    end->publish(message, {PayloadArea::writer, reinterpret_cast<std::uintptr_t>(message.data)});
    end->exposed = true;
    return Progress::advanced;
  }

  /// Returns false if the peer has gone, and left nothing that could end the wait.
  bool arm(Pair& pair, Direction direction, Sleeper& sleeper) {
    drain(pair);
    if (direction == Direction::receive && pair.read) pair.read->ask_to_be_woken();
    if (direction == Direction::send && pair.write) pair.write->ask_to_be_woken();
    if (!pair.doorbell.closed()) {
      sleeper.until_readable(pair.doorbell.fd());
      return true;
    }
    if (direction == Direction::receive) return pair.read && pair.read->next() != nullptr;
    return !pair.write || pair.write->unreleased() == 0;
  }

  ChannelContext& context_;
  const Mapper& mapper_;
  const Arena& arena_;
  std::vector<std::unique_ptr<Pair>> pairs_;
  std::vector<Pair*> written_;  // Those with a write end.

  Descriptor shared_segment_;
  Mapping shared_ring_;
  RingSpace shared_space_;
  RingWriter shared_writer_;
  std::uint64_t shared_age_ = 0;
  bool shared_ring_was_full_ = false;
};

class ShmTransport final : public Transport {
 public:
  explicit ShmTransport(Mapper mapper) : mapper_(std::move(mapper)) {}

  [[nodiscard]] LinkTraits traits() const override {
    return {.window_bytes = kWindowBytes,
            .chunk_bytes = std::size_t{128} << 10,
            .multicast = true,
            .latency_ns = 150,
            .message_ns = 30,
            .byte_ns = 0.1};
  }

  [[nodiscard]] std::string domain() const override { return local_domain(); }

  [[nodiscard]] bool can_be_confidential() const override { return true; }

  std::unique_ptr<Channel> open(ChannelContext& context) override {
    return std::make_unique<ShmChannel>(context, mapper_, *arena_);
  }

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    return arena_->allocate(bytes);
  }

 private:
  Mapper mapper_;
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();
};

}  // namespace

std::unique_ptr<Transport> make_shm_transport(Mapper mapper) {
  // Find out now, while another transport can still be chosen.
  mapper(create_segment(sizeof(LinkSegment)), sizeof(LinkSegment));
  return std::make_unique<ShmTransport>(std::move(mapper));
}

}  // namespace collectives::shm
