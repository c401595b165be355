#include "engine/plan_runner.hpp"

#include <algorithm>
#include <bit>

#include "reduce/float_environment.hpp"

namespace collectives::engine {
namespace {

constexpr std::size_t kTileBytes = 8192;

template <typename T>
void grow_to(std::vector<T>& values, std::size_t size) {
  if (values.size() < size) values = std::vector<T>(size);
}

}  // namespace

void PlanRunner::make_room(const Plan& plan) {
  grow_to(finished_predecessors_, plan.operations.size());
  grow_to(packed_, plan.operations.size());
  grow_to(ready_, plan.first_ready.size());
  grow_to(sources_, plan.most_operands);
  grow_to(scratch_, plan.scratch_bytes / sizeof(Line));
  grow_to(tile_, kTileBytes / sizeof(Line));
  areas_[kScratch] = reinterpret_cast<std::byte*>(scratch_.data());
  room_ = {packed_.size(), sources_.size(), scratch_.size() * sizeof(Line)};
}

// The pass is about to read the same memory, and so finds it in the cache.
[[gnu::noinline]] void PlanRunner::back_up_pass() {
  if (pass_ == 0) binding_.backup->expect(plan_->written_bytes, plan_->backup_stores);
  for (const auto& [location, elements] : plan_->written) {
    if (elements <= skipped_) continue;
    binding_.backup->save(
        address_of(location),
        std::min(elements - skipped_, plan_->pass_elements) * plan_->element_size);
  }
}

[[gnu::always_inline]] inline void PlanRunner::finish(std::size_t index) {
  ready_[index / 64] &= ~(std::uint64_t{1} << index % 64);
  --unfinished_;
  for (const unsigned later : plan_->operations[index].successors) {
    if (++finished_predecessors_[later] != plan_->predecessor_counts[later]) continue;
    finished_predecessors_[later] = 0;
    ready_[later / 64] |= std::uint64_t{1} << later % 64;
  }
}

void PlanRunner::skip(std::size_t count) {
  for (std::size_t index = 0; index < count; ++index) finish(index);
}

Progress PlanRunner::advance() {
  const Plan& plan = *plan_;
  bool moved = false;
  // Successors come later in the plan, so one sweep also reaches those that it makes ready.
  for (std::size_t word = 0; word < plan.first_ready.size(); ++word) {
    std::uint64_t untried = ~std::uint64_t{0};
    while (const std::uint64_t candidates = ready_[word] & untried) {
      const int bit = std::countr_zero(candidates);
      untried = ~std::uint64_t{1} << bit;
      const Operation& operation = plan.operations[word * 64 + bit];
      const Progress progress = attempt(operation);
      moved |= progress != Progress::blocked;
      if (progress != Progress::done) continue;

      finish(word * 64 + bit);
      if (std::exchange(has_fused_, false)) finish(operation.fusion.send);
    }
  }
  if (unfinished_ == 0) {
    if (pass_ + 1 == plan.passes && are_readers_done()) return Progress::done;
    if (pass_ + 1 != plan.passes) {
      start_pass(pass_ + 1);
      return Progress::advanced;
    }
  }
  return moved ? Progress::advanced : Progress::blocked;
}

bool PlanRunner::are_readers_done() {
  return std::ranges::all_of(plan_->readers, [](const Operand& reader) {
    return reader.channel->flush(reader.peer) == Progress::done;
  });
}

Progress PlanRunner::attempt(const Operation& operation) {
  const std::span<const Piece> pieces = operation.pieces;
  std::size_t elements = 0;
  for (const Piece& piece : pieces) elements += elements_of(piece);
  if (elements == 0 && !(operation.announces && pass_ == 0)) return Progress::done;

  const Envelope envelope{binding_.hash + operation.step_elements,
                          elements * operation.source_size};
  if (operation.kind == schedule::Step::Kind::send) {
    return pieces.size() == 1 ? send(operation, envelope) : send_packed(operation, envelope);
  }
  if (operation.kind != schedule::Step::Kind::receive || pieces.size() != 1) {
    return combine(operation, envelope);
  }

  const Operand& sender = operation.operands.front();
  Envelope found;
  const Progress progress = sender.channel->receive(sender.peer,
                                                    {.expected = envelope,
                                                     .data = address_of(pieces.front().location),
                                                     .stores = operation.stores},
                                                    found);
  if (progress == Progress::done && found != envelope)
    return note_mismatch_in(operation, sender.peer, found);
  return progress;
}

Outgoing PlanRunner::message_of(const Operation& send, const Envelope& envelope) const {
  return {.envelope = envelope,
          .data = address_of(send.pieces.front().location),
          .may_wait = send.may_wait,
          .lasts = send.lasts,
          .prefers_one_copy = send.prefers_one_copy};
}

Progress PlanRunner::send(const Operation& operation, const Envelope& envelope) {
  Outgoing message = message_of(operation, envelope);
  ReplyTarget target;
  if (operation.fusion.reply != schedule::Fusion::kNone) {
    const Operation& receive = plan_->operations[operation.fusion.reply];
    target = {{address_of(receive.pieces.front().location), receive.stores},
              {areas_[kOutput], plan_->whole_bytes}};
    message.reply_target = &target;
  }
  return operation.channel->send(operation.peers, message);
}

Progress PlanRunner::send_packed(const Operation& operation, const Envelope& envelope) {
  std::byte* const staging = areas_[kScratch] + operation.staging;
  std::uint8_t& packed = packed_[&operation - plan_->operations.data()];
  Outgoing message{envelope, staging};
  if (packed == 0) {
    std::byte* next = operation.channel->lend(operation.peers, envelope.bytes);
    if (next == nullptr) next = staging;
    message.data = next;
    for (const Piece& piece : operation.pieces) {
      const std::size_t bytes = elements_of(piece) * operation.source_size;
      if (bytes != 0) copy_bytes(next, address_of(piece.location), bytes);
      next += bytes;
    }
  }
  const Progress progress = operation.channel->send(operation.peers, message);
  packed = progress != Progress::done && message.data == staging ? 1 : 0;
  return progress;
}

/// Reduces or copies straight out of the memory that the channels lend.
Progress PlanRunner::combine(const Operation& operation, const Envelope& envelope) {
  const std::span<const Operand> operands = operation.operands;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].channel == nullptr) continue;
    Envelope found;
    const Progress progress = operands[i].channel->peek(operands[i].peer, found, sources_[i]);
    if (progress != Progress::done) return progress;
    if (found != envelope) return note_mismatch_in(operation, operands[i].peer, found);
  }

  const Operation* const send = fusable_send(operation);
  Outgoing result;
  std::span<const Destination> destinations;
  if (send != nullptr) {
    result =
        message_of(*send, {envelope.stamp, elements_of(send->pieces.front()) * send->source_size});
    destinations = send->channel->begin_send(send->peers, result, operation.fusion.is_reply);
  }
  write_pieces(operation, destinations);

  bool is_intact = true;
  for (const Operand& operand : operands) {
    if (operation.is_long && operand.channel != nullptr)
      is_intact &= operand.channel->is_intact(operand.peer);
  }
  if (!is_intact) return Progress::blocked;
  for (const Operand& operand : operands) {
    if (operand.channel != nullptr) operand.channel->release(operand.peer);
  }
  if (send != nullptr && !destinations.empty()) {
    send->channel->end_send(send->peers, result);
    has_fused_ = true;
  }
  return Progress::done;
}

/// The send of the reduction's result, if that waits for nothing else.
const Operation* PlanRunner::fusable_send(const Operation& reduction) const {
  const int send = reduction.fusion.send;
  return send != schedule::Fusion::kNone &&
                 finished_predecessors_[send] + 1 == plan_->predecessor_counts[send]
             ? &plan_->operations[send]
             : nullptr;
}

/// From `sources_`, which has the operands that peers have sent. `others` get the result too.
void PlanRunner::write_pieces(const Operation& operation, std::span<const Destination> others) {
  const std::span<const Operand> operands = operation.operands;
  const reduce::DefaultFloatEnvironment same_bits_on_every_rank;
  for (std::size_t index = 0; index < operation.pieces.size(); ++index) {
    const std::size_t elements = elements_of(operation.pieces[index]);
    if (elements == 0) continue;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      if (operands[i].channel == nullptr) sources_[i] = address_of(operands[i].locations[index]);
    }
    std::byte* const target = address_of(operation.pieces[index].location);
    const reduce::Finish& finish = binding_.finish_of(operation, index, scaled_finish_);
    if (operation.kernel == nullptr) {
      copy_bytes(target, sources_.front(), elements * operation.source_size, operation.stores);
    } else if (operation.stores == Stores::streaming || !others.empty()) {
      reduce_in_tiles(operation, finish, target, elements, others);
    } else {
      operation.kernel(target, sources_.data(), operands.size(), elements, finish);
    }
    for (std::size_t i = 0; i < operands.size(); ++i)
      sources_[i] += elements * operation.source_size;
  }
}

// Kernels have one output and ordinary stores. So a result that goes further does so a tile at a
// time, while that is in the nearest cache.
void PlanRunner::reduce_in_tiles(const Operation& operation, const reduce::Finish& finish,
                                 std::byte* target, std::size_t elements,
                                 std::span<const Destination> others) {
  const bool streams = operation.stores == Stores::streaming;
  const std::span sources(sources_.data(), operation.operands.size());
  for (std::size_t done = 0; done != elements;) {
    const std::size_t count = std::min(elements - done, kTileBytes / operation.target_size);
    const std::size_t offset = done * operation.target_size;
    const std::size_t bytes = count * operation.target_size;
    std::byte* const tile = streams ? reinterpret_cast<std::byte*>(tile_.data()) : target + offset;
    operation.kernel(tile, sources.data(), sources.size(), count, finish);
    for (const auto& [data, stores] : others) copy_bytes(data + offset, tile, bytes, stores);
    if (streams) copy_bytes(target + offset, tile, bytes, Stores::streaming);
    for (const std::byte*& source : sources) source += count * operation.source_size;
    done += count;
  }
  for (const std::byte*& source : sources) source -= elements * operation.source_size;
}

[[gnu::noinline]] Progress PlanRunner::note_mismatch_in(const Operation& operation, int peer,
                                                        const Envelope& found) {
  return note_mismatch({peer, operation.step_elements, found.stamp - binding_.hash});
}

bool PlanRunner::read_ahead() {
  bool moved = false;
  for (const Operand& sender : plan_->senders) {
    moved |= sender.channel->read_ahead(sender.peer) == Progress::advanced;
  }
  return moved;
}

std::vector<int> PlanRunner::watch(Sleeper& sleeper) {
  std::vector<int> awaited;
  const auto await = [&](Channel& channel, int peer, Direction direction) {
    channel.watch(peer, direction, sleeper);
    awaited.push_back(peer);
  };
  for (std::size_t index = 0; index < plan_->operations.size(); ++index) {
    if ((ready_[index / 64] >> index % 64 & 1) == 0) continue;
    const Operation& operation = plan_->operations[index];
    for (const Peer peer : operation.peers) await(*operation.channel, peer, Direction::send);

    const bool lends = operation.kind == schedule::Step::Kind::reduce;
    for (const Operand& operand : operation.operands) {
      Envelope found;
      const std::byte* data = nullptr;
      if (operand.channel == nullptr ||
          (lends && operand.channel->peek(operand.peer, found, data) == Progress::done)) {
        continue;
      }
      await(*operand.channel, operand.peer, Direction::receive);
    }
  }
  for (const Operand& reader : plan_->readers) {
    if (unfinished_ == 0 && reader.channel->flush(reader.peer) != Progress::done)
      await(*reader.channel, reader.peer, Direction::send);
  }
  for (const Operand& sender : plan_->senders) {
    if (sender.channel->read_ahead(sender.peer) != Progress::done) {
      sender.channel->watch(sender.peer, Direction::receive, sleeper);
    }
  }
  std::ranges::sort(awaited);
  awaited.erase(std::unique(awaited.begin(), awaited.end()), awaited.end());
  return awaited;
}

}  // namespace collectives::engine
