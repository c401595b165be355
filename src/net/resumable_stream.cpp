#include "net/resumable_stream.hpp"

#include <algorithm>
#include <cstring>

namespace collectives::net {
namespace {

// Of one write, which is then one record besides its head.
constexpr std::size_t kMostTakenBytes = RecordSocket::kMostPayloadBytes;
constexpr std::size_t kMostPieces = kMostTakenBytes / ByteQueue::kBlockBytes + 2;

// To look for an acknowledgement costs less than to copy this much.
constexpr std::size_t kCostlyCopyBytes = std::size_t{64} << 10;

// After this much, an acknowledgement goes along with the next data.
constexpr std::size_t kNoteWithDataBytes = std::size_t{8} << 10;

// After this much it is worth a packet of its own, and the writer looks for it.
constexpr std::size_t kNoteAloneBytes = std::size_t{256} << 10;

}  // namespace

void ResumableStream::claim(std::function<void()> wake) {
  const std::lock_guard lock(mutex_);
  wake_ = std::move(wake);
}

std::size_t ResumableStream::write(Bytes head, Bytes body, bool lasts) {
  const std::lock_guard lock(mutex_);
  // An owner that reads too meets the acknowledgements there.
  const bool has_read = std::exchange(has_read_, false);
  if (!is_greeted_ || room() == 0) {
    take_in();
  } else if (!has_read && unacknowledged_.size() > kNoteAloneBytes) {
    take_notes();
  }
  std::size_t taken = 0;
  // What it takes while it has no connection is delivered even if the owner then closes it.
  if (!peer_has_closed() && fault_.empty() && (push() || !is_greeted_ || is_interrupted())) {
    if (own_.consumed - reported_.consumed >= kNoteWithDataBytes) queue_note();
    taken = take(head, body, lasts);
  }
  alert_if_interrupted();
  return taken;
}

/// A long body is sent from where it is. If it must be copied, the peer does not wait for that.
std::size_t ResumableStream::take(Bytes head, Bytes body, bool lasts) {
  const std::size_t most = std::min(room(), kMostTakenBytes);
  head = head.first(std::min(head.size(), most));
  body = body.first(std::min(body.size(), most - head.size()));
  const bool borrows = body.size() > RecordSocket::kMostCopiedBytes;
  unacknowledged_.append(head);
  borrows ? unacknowledged_.borrow(body) : unacknowledged_.append(body);
  try {
    push();
  } catch (...) {
    if (borrows) unacknowledged_.end_loan();
    throw;
  }
  if (borrows && !lasts) unacknowledged_.end_loan();
  return head.size() + body.size();
}

void ResumableStream::end_loans() {
  const std::lock_guard lock(mutex_);
  if (unacknowledged_.borrowed() >= kCostlyCopyBytes) take_notes();
  unacknowledged_.end_loans();
  alert_if_interrupted();
}

bool ResumableStream::flush() {
  const std::lock_guard lock(mutex_);
  if (!is_greeted_) take_in();
  const bool is_flushed = push();
  alert_if_interrupted();
  // A peer may read all of it, and close, before the owner asks.
  return is_flushed || (peer_.instance != 0 && unacknowledged_.empty());
}

std::size_t ResumableStream::read(std::span<std::byte> into) {
  const std::lock_guard lock(mutex_);
  has_read_ = true;
  std::size_t bytes = deliver(into);
  if (socket_ && is_greeted_ && fault_.empty() && socket_->can_read_into(into.size() - bytes)) {
    bytes += read_in_place(into.subspan(bytes));
  } else if (bytes == 0 && !into.empty() && fault_.empty() && fill()) {
    bytes = deliver(into);
  }
  own_.consumed += bytes;
  if (socket_ && own_.consumed - reported_.consumed >= kNoteAloneBytes && socket_->flush()) {
    queue_note();
    socket_->flush();
  }
  alert_if_interrupted();
  return bytes;
}

void ResumableStream::watch(Direction direction, Sleeper& sleeper) {
  const std::lock_guard lock(mutex_);
  is_watched_ = true;
  if (!socket_ || is_interrupted()) return;
  const bool lacks_room = direction == Direction::send && is_greeted_ && !is_caught_up();
  lacks_room ? sleeper.until_writable(socket_->fd()) : sleeper.until_readable(socket_->fd());
}

std::string ResumableStream::fault(Direction direction) const {
  const std::lock_guard lock(mutex_);
  const bool receives = direction == Direction::receive;
  if (receives && own_.consumed != own_.received) return {};
  if (receives ? own_.received == peer_.last : peer_has_closed()) {
    return "it was closed from the other end";
  }
  return fault_;
}

void ResumableStream::close() {
  const std::lock_guard lock(mutex_);
  wake_ = {};
  unacknowledged_.end_loans();
  if (std::exchange(own_.last, written()) == kOpen && alert_) alert_();
}

void ResumableStream::set_alert(std::function<void()> alert) {
  const std::lock_guard lock(mutex_);
  alert_ = std::move(alert);
}

std::optional<ResumableStream::Status> ResumableStream::serve(Visit visit) {
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock && visit == Visit::routine) return {};
  if (!lock) lock.lock();
  take_in();
  const bool is_closed = own_.last != kOpen;
  Status status{.is_greeted = is_greeted_};
  if (socket_) {
    const bool is_due = visit == Visit::routine || own_.last != reported_.last || peer_has_closed();
    if (is_due && own_ != reported_ && socket_->flush()) queue_note();
    const bool was_caught_up = is_caught_up();
    socket_->flush();
    if (push() && !was_caught_up) wake_owner();

    // The peer's last words, or its damage, may be the cause of a failed write.
    if (!socket_->write_fault().empty()) take_in();
    status.interruption = socket_->is_damaged() || socket_->write_fault().empty()
                              ? socket_->read_fault()
                              : socket_->write_fault();
    status.is_damaged = socket_->is_damaged();
    status.has_unsent = !socket_->is_flushed() || (is_greeted_ && sent_ != written());
    status.is_behind = !is_greeted_ || is_resending_ || is_closed || peer_has_closed();
  }
  status.is_waiting = !unacknowledged_.empty() || is_watched_;
  // An end that owes nothing, or that no one will read, need not wait for the other to hear so. The
  // other then finds the stream gone.
  status.is_finished = !fault_.empty() || own_.received == peer_.last ||
                       (is_closed && (unacknowledged_.empty() || peer_has_closed()));
  status.progress = own_.received + peer_.received;
  status.arrivals = arrivals_;
  return status;
}

void ResumableStream::resume(Session session) {
  const std::lock_guard lock(mutex_);
  if (socket_) {
    take_in();
    socket_->abort();
  }
  drop_connection();
  if (!session || !fault_.empty()) return;
  socket_.emplace(std::move(session));
  queue_note();
  socket_->flush();
}

void ResumableStream::end(std::string reason) {
  const std::lock_guard lock(mutex_);
  alert_ = {};
  // Closing a socket with bytes unread would reset it, and drop what the kernel has yet to send.
  take_in();
  if (push() && own_ != reported_) {
    queue_note();
    push();
  }
  drop_connection();
  if (fault_.empty()) fault_ = std::move(reason);
}

void ResumableStream::drop_connection() {
  socket_.reset();
  is_greeted_ = has_alerted_ = false;
  wake_owner();
}

bool ResumableStream::is_caught_up() const {
  return socket_ && is_greeted_ && sent_ == written() && socket_->is_flushed();
}

bool ResumableStream::is_interrupted() const {
  return socket_ && !(socket_->read_fault().empty() && socket_->write_fault().empty());
}

/// Returns whether the kernel has all that was written.
bool ResumableStream::push() {
  if (!socket_ || !is_greeted_ || is_interrupted() || !fault_.empty()) return false;
  while (sent_ != written()) {
    std::array<Bytes, kMostPieces> pieces;
    std::size_t count = 0;
    for (std::uint64_t next = sent_; next != written() && count < pieces.size(); ++count) {
      pieces[count] = unacknowledged_.piece_at(next - peer_.received);
      next += pieces[count].size();
    }
    sent_ += socket_->write(std::span(pieces).first(count));
    if (!socket_->is_flushed() || is_interrupted()) return false;
  }
  if (!socket_->flush()) return false;
  is_resending_ = false;
  return true;
}

void ResumableStream::queue_note() {
  reported_ = own_;
  if (socket_) socket_->queue(RecordSocket::Kind::note, std::as_bytes(std::span(&own_, 1)));
}

bool ResumableStream::fill() {
  if (!socket_ || !socket_->fill()) return false;
  note_arrival();
  return true;
}

void ResumableStream::note_arrival() {
  ++arrivals_;
  // It may be what the owner waits for in the other direction, and the socket no longer shows it.
  wake_owner();
}

/// Makes `segment_` the next data that the socket has read, and takes up the notes before it.
bool ResumableStream::next_data() {
  while (socket_ && fault_.empty()) {
    const std::optional<RecordSocket::Segment> segment = socket_->next();
    if (!segment) break;
    if (segment->kind == RecordSocket::Kind::note) {
      on_note(segment->payload);
    } else if (!is_greeted_ ||
               own_.received + segment->payload.size() > own_.consumed + kWindowBytes) {
      fault_ = "it carried data out of turn";
    } else {
      segment_ = segment->payload;
      own_.received += segment_.size();
      return true;
    }
  }
  return false;
}

void ResumableStream::on_note(Bytes payload) {
  Note note;
  if (payload.size() == sizeof note) std::memcpy(&note, payload.data(), sizeof note);
  const bool is_same_peer =
      note.instance != 0 && (peer_.instance == 0 || peer_.instance == note.instance);
  if (!is_same_peer || note.received < peer_.received ||
      note.received > (is_greeted_ ? sent_ : written()) || note.consumed < peer_.consumed ||
      note.consumed > note.received) {
    fault_ = "the other end has lost its place in it";
    return;
  }
  unacknowledged_.drop(note.received - peer_.received);
  peer_ = note;
  if (std::exchange(is_greeted_, true)) return;
  sent_ = note.received;
  is_resending_ = true;
  if (alert_) alert_();  // The owner may have read this, and go on without writing.
}

std::size_t ResumableStream::deliver(std::span<std::byte> into) {
  std::size_t done = 0;
  while (done < into.size() && (!unread_.empty() || !segment_.empty() || next_data())) {
    const bool is_queued = !unread_.empty();
    const Bytes from = is_queued ? unread_.piece_at(0) : segment_;
    const std::size_t bytes = std::min(from.size(), into.size() - done);
    copy_bytes(into.data() + done, from.data(), bytes);
    done += bytes;
    if (is_queued) {
      unread_.drop(bytes);
    } else {
      segment_ = segment_.subspan(bytes);
    }
  }
  return done;
}

std::size_t ResumableStream::read_in_place(std::span<std::byte> into) {
  const std::optional<std::size_t> bytes = socket_ ? socket_->read_into(into) : std::nullopt;
  if (!bytes) return 0;
  note_arrival();
  own_.received += *bytes;
  return *bytes;
}

/// Those that have come before any data, which stays where the owner can read it with no copy.
void ResumableStream::take_notes() {
  if (segment_.empty() && !next_data() && fault_.empty() && fill()) next_data();
}

/// Moves all that has come to `unread_`.
void ResumableStream::take_in() {
  do {
    do {
      unread_.append(segment_);  // If that throws, the segment stays.
      segment_ = {};
    } while (next_data());
  } while (fault_.empty() && fill());
}

void ResumableStream::wake_owner() {
  if (std::exchange(is_watched_, false) && wake_) wake_();
}

void ResumableStream::alert_if_interrupted() {
  if ((is_interrupted() || !fault_.empty()) && !std::exchange(has_alerted_, true) && alert_)
    alert_();
}

}  // namespace collectives::net
