#pragma once

#include <collectives/transport.hpp>

#include <mutex>

#include "net/byte_queue.hpp"
#include "net/record_socket.hpp"

namespace collectives::net {

/// Bytes each way that outlast their TCP connection. Each end keeps what it has written until the
/// other has acknowledged it. On a new connection both first say what they have, and go on from
/// there.
///
/// It has two users, perhaps on two threads. Its owner writes and reads. A Reconnector gives it its
/// connections, and serves it now and then, so that the peer never depends on the owner's next
/// call.
class ResumableStream {
 public:
  /// The most bytes that one end writes beyond those that the other's owner has read. So either end
  /// can take in all that comes, and no acknowledgement is stuck behind data.
  static constexpr std::size_t kWindowBytes = std::size_t{4} << 20;

  // For the owner. The methods are those of TcpStream.

  /// `wake` is called, from either thread, when a sleep that watch() has prepared must end.
  void claim(std::function<void()> wake);
  std::size_t write(Bytes head, Bytes body, bool lasts);
  void end_loans();
  bool flush();
  std::size_t read(std::span<std::byte> into);
  void watch(Direction direction, Sleeper& sleeper);
  [[nodiscard]] std::string fault(Direction direction) const;

  /// What has been written is still delivered, and nothing more is read.
  void close();

  // For the Reconnector.

  struct Status {
    std::string interruption{};  ///< Why the connection is of no more use; empty while it is.
    bool is_damaged = false;
    bool is_finished = false;    ///< It needs no connection any more.
    bool is_greeted = false;     ///< The peer has said, on this connection, where to go on.
    bool is_behind = false;      ///< It must be served whenever its socket is readable,
    bool has_unsent = false;     ///< and writable.
    bool is_waiting = false;     ///< For an acknowledgement, or the owner for anything.
    std::uint64_t progress = 0;  ///< Grows with each byte that either end has got.
    std::uint64_t arrivals = 0;  ///< Grows whenever anything comes from the peer.
  };

  /// `alert` is called, from either thread, when the stream must be served at once.
  void set_alert(std::function<void()> alert);

  enum class Visit {
    prompted,
    routine,  ///< It acknowledges all that has come, but gives way to an owner that is at work.
  };

  /// Takes in what has come, and sends what is due. Empty if it has given way.
  std::optional<Status> serve(Visit visit);

  /// In place of the connection before, if any. An empty session only drops that.
  void resume(Session session);

  /// For good. What has come can still be read.
  void end(std::string reason);

 private:
  /// The first record on each connection, and then one now and again. All counts are from the
  /// start.
  struct Note {
    std::uint64_t instance = 0;  ///< Random, and the same on all connections of a stream's end.
    std::uint64_t received = 0;
    std::uint64_t consumed = 0;  ///< By the owner.
    std::uint64_t last = kOpen;  ///< Once the owner has closed it: how much it had written.

    friend bool operator==(const Note&, const Note&) = default;
  };
  static constexpr std::uint64_t kOpen = UINT64_MAX;

  [[nodiscard]] std::uint64_t written() const { return peer_.received + unacknowledged_.size(); }
  [[nodiscard]] std::size_t room() const { return kWindowBytes - (written() - peer_.consumed); }
  [[nodiscard]] bool is_caught_up() const;
  [[nodiscard]] bool peer_has_closed() const { return peer_.last != kOpen; }
  [[nodiscard]] bool is_interrupted() const;

  std::size_t take(Bytes head, Bytes body, bool lasts);
  bool push();
  void queue_note();
  bool fill();
  void note_arrival();
  bool next_data();
  void on_note(Bytes payload);
  std::size_t deliver(std::span<std::byte> into);
  std::size_t read_in_place(std::span<std::byte> into);
  void take_notes();
  void take_in();
  void drop_connection();
  void wake_owner();
  void alert_if_interrupted();

  mutable std::mutex mutex_;
  std::function<void()> wake_;
  std::function<void()> alert_;
  bool is_watched_ = false;
  std::string fault_;

  // Of this connection.
  std::optional<RecordSocket> socket_;
  bool is_greeted_ = false;
  bool is_resending_ = false;
  bool has_alerted_ = false;
  std::uint64_t sent_ = 0;
  Note reported_;

  Note own_{.instance = random_number()};
  Note peer_;
  ByteQueue unacknowledged_;
  ByteQueue unread_;
  Bytes segment_;  // What follows `unread_`, still in the socket's buffer.
  std::uint64_t arrivals_ = 0;
  bool has_read_ = false;  // Since the last write.
};

}  // namespace collectives::net
