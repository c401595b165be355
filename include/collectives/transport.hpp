// All that a new transport needs. A transport only moves bytes: the library supplies the exchange
// of addresses, authenticated connections, the handling of failures, and a way to sleep.
#pragma once

#include <collectives/descriptor.hpp>
#include <collectives/error.hpp>
#include <collectives/types.hpp>

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace collectives {

/// A peer's place in ChannelContext::members(), fixed for the life of the channel.
using Peer = int;

/// What came of one attempt. After `blocked` or `advanced`, the library repeats the same call until
/// it is `done`, and starts no other in that direction with that peer; only an unfinished peek()
/// may give way to receive().
enum class Progress { blocked, advanced, done };

enum class Direction { send, receive };

/// What travels with each message.
struct Envelope {
  std::uint64_t stamp = 0;  ///< The library's own; it tells ranks that disagree.
  std::size_t bytes = 0;    ///< The length of the payload, from 0 to LinkTraits::window_bytes.

  friend bool operator==(const Envelope&, const Envelope&) = default;
};

/// How memory is best written.
enum class Stores {
  cached,
  streaming,  ///< Past the caches, where the processor can: this core will not read it soon.
};

/// Memory that a message is to be written to.
struct Destination {
  std::byte* data = nullptr;
  Stores stores = Stores::cached;  ///< A hint.
};

/// Where this rank will receive() the reply to a message, which is as long as the message.
struct ReplyTarget {
  Destination destination;

  /// The call's output, which holds the destination. Only the call touches it until it ends.
  std::span<const std::byte> output;
};

struct Outgoing {
  Envelope envelope;
  const std::byte* data = nullptr;
  MemoryKind memory = MemoryKind::host;  ///< Always, since device memory is staged.

  /// The send may stay unfinished until it is received, so the peer can read `data` where it is.
  bool may_wait = false;

  /// `data` stays as it is until it has been received, or the channel is destroyed. So the send may
  /// be `done` while peers have yet to read it where it is; see Channel::flush().
  bool lasts = false;

  /// A hint for a send that `may_wait`: the peer will receive() it whole, and this rank has other
  /// copying to do, so it pays to leave the only copy to the peer.
  bool prefers_one_copy = false;

  /// If there is one, the peer may write its reply straight there: see Channel::begin_send().
  const ReplyTarget* reply_target = nullptr;
};

struct Incoming {
  Envelope expected;
  std::byte* data = nullptr;
  MemoryKind memory = MemoryKind::host;
  Stores stores = Stores::cached;  ///< A hint.
};

/// The most messages that the library counts on a link to hold.
inline constexpr int kWindowMessages = 4;

/// What the library must know of a transport's links to plan for them.
struct LinkTraits {
  /// The largest message. A link also holds this much, in up to kWindowMessages messages, before
  /// any is received, provided that the receiver calls Channel::read_ahead().
  std::size_t window_bytes = std::size_t{256} << 10;

  /// The size of message at which large transfers run fastest.
  std::size_t chunk_bytes = std::size_t{64} << 10;

  /// Whether one send may name several peers. All such sends of a channel may share one window.
  bool multicast = false;

  // For the cost model.
  double latency_ns = 10'000;  ///< From the end of a send to the start of its receive.
  double message_ns = 2'000;   ///< Processor time to send one message, or to receive it.
  double byte_ns = 0.2;        ///< Time to send one byte, or to receive it.

  /// Takes the place of `chunk_bytes` in a group that is all on one host, unless it is 0.
  std::size_t local_chunk_bytes = 0;
};

/// Collects what a thread is about to sleep on.
class Sleeper {
 public:
  virtual void until_readable(int fd) = 0;
  virtual void until_writable(int fd) = 0;

  /// For what no descriptor shows, and must be polled.
  virtual void at_most(std::chrono::microseconds time) = 0;

 protected:
  ~Sleeper() = default;
};

enum class SocketKind {
  local,    ///< A Unix stream socket, which can pass descriptors. Peers in one network namespace.
  network,  ///< TCP.
};

/// Bytes to and from one peer, over TCP. Between hosts they are checked, encrypted if the settings
/// say so, and sent again over a new connection if one breaks. No call blocks. What has been
/// flushed is still delivered once the stream is destroyed.
class TcpStream {
 public:
  TcpStream() = default;
  TcpStream(const TcpStream&) = delete;
  TcpStream& operator=(const TcpStream&) = delete;
  virtual ~TcpStream() = default;

  /// Takes bytes from the start of `head` followed by `body`, and returns how many. It makes no
  /// copy of a body that `lasts`. That may be overwritten once the peer has read it, but must stay
  /// readable until end_loans() or the stream's end.
  virtual std::size_t write(std::span<const std::byte> head, std::span<const std::byte> body,
                            bool lasts) = 0;

  /// Copies what it may still need of the bodies that last. Call it from Channel::flush().
  virtual void end_loans() {}

  /// Whether it is connected, and all that it has taken will arrive with no further call.
  virtual bool flush() = 0;

  /// Returns how many bytes it has put at the start of `into`. It may overwrite the rest.
  virtual std::size_t read(std::span<std::byte> into) = 0;

  /// Makes a sleep end when more can move in that direction.
  virtual void watch(Direction direction, Sleeper& sleeper) = 0;

  /// Why nothing more will move in that direction; empty while it may.
  [[nodiscard]] virtual std::string fault(Direction direction) const = 0;
};

/// What the library does for one channel. It outlives the channel.
class COLLECTIVES_API ChannelContext {
 public:
  /// The members that the channel may reach, this one among them.
  [[nodiscard]] virtual std::span<const MemberId> members() const = 0;
  [[nodiscard]] virtual Peer self() const = 0;

  /// The same on every end of this channel, and different for every other channel of the job.
  [[nodiscard]] virtual std::uint64_t channel_id() const = 0;

  /// What Transport::address() returned in that peer.
  [[nodiscard]] virtual std::string_view address_of(Peer peer) const = 0;

  /// An authenticated, non-blocking socket to this channel in `peer`. Either end may ask first, and
  /// need not wait for the other to ask. The result is empty until the connection stands: ask
  /// again, for its arrival ends a sleep. Each end gets it once. A pair that wants several
  /// tells them apart by `number`.
  virtual Descriptor connect(Peer peer, SocketKind kind, std::uint8_t number = 0) = 0;

  /// A stream to this channel in `peer`, at most once for each `number`, and not for one that
  /// connect() has had. Unlike such a socket, it outlasts the faults of a network. The default is
  /// only that socket.
  virtual std::unique_ptr<TcpStream> open_stream(Peer peer, std::uint8_t number);

  /// Says that an operation cannot go on because the link to `peer` is gone. The operation then
  /// stays `blocked`, while the library finds the cause and ends the call.
  virtual void report_broken(Peer peer, std::string_view reason) = 0;

 protected:
  ~ChannelContext() = default;
};

/// Ordered links to the peers of one communicator in one epoch. No call blocks, and one thread at a
/// time drives a channel. Any call may throw Error for a local fault. Once destroyed, a channel
/// touches no buffer again; what it had finished sending is still delivered.
class COLLECTIVES_API Channel {
 public:
  Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  virtual ~Channel() = default;

  /// Sends one message to each of `to`. When it is `done`, `message.data` may be overwritten,
  /// unless it `lasts`.
  virtual Progress send(std::span<const Peer> to, const Outgoing& message) = 0;

  /// Lends the next message from `from` for reading: when it is `done`, `envelope` and `data` are
  /// set, and `data` stays valid until the next call that names this peer. It is aligned to 8
  /// bytes, or as it was in the sender. May be repeated.
  virtual Progress peek(Peer from, Envelope& envelope, const std::byte*& data) = 0;

  /// Drops the message that peek() lent.
  virtual void release(Peer from) = 0;

  /// Makes a sleep end when the blocked operation with `peer` can go on. The library tries that
  /// operation once more before it sleeps, and keeps its first sleep short. A transport that names
  /// no descriptor is polled at growing intervals.
  virtual void watch(Peer peer, Direction direction, Sleeper& sleeper) = 0;

  // The rest is optional.

  /// Takes the next message from `from` into `into.data`, if it is the one expected. When it is
  /// `done`, `found` is the envelope; if that is another, nothing was written and the message
  /// stays. The default peeks and copies.
  virtual Progress receive(Peer from, const Incoming& into, Envelope& found);

  /// Lends memory in which to write the next message to `to`, or returns null. The library's next
  /// call on the channel then sends that memory.
  virtual std::byte* lend(std::span<const Peer> /*to*/, std::size_t /*bytes*/) { return nullptr; }

  /// Called during a long wait, to take in messages that no one has asked for yet. `blocked` means
  /// that the link could take more, and is to be watched.
  virtual Progress read_ahead(Peer /*from*/) { return Progress::done; }

  /// Is `done` once `to` needs no memory of a send that `lasts`. Is watched like a send.
  virtual Progress flush(Peer /*to*/) { return Progress::done; }

  /// Whether what peek() lent has been the message all along, which a sender's own memory is only
  /// while its channel is open. If not, the link is broken, and peek() is `blocked` from now on.
  virtual bool is_intact(Peer /*from*/) { return true; }

  /// For a message that is yet to be computed: lends memory, so that it can be written there in the
  /// same pass. The library writes all of it to each destination, asks is_intact() of every message
  /// that it has read, releases those, and calls end_send() in place of send(). It stops short only
  /// if one was not intact. With no destination, it uses send() as usual.
  ///
  /// A message that `is_reply` is made from what peek() has lent from each of `to`. A destination
  /// may then be the very memory that was lent, or the ReplyTarget of that message.
  virtual std::span<const Destination> begin_send(std::span<const Peer> /*to*/,
                                                  const Outgoing& /*message*/, bool /*is_reply*/) {
    return {};
  }
  virtual void end_send(std::span<const Peer> /*to*/, const Outgoing& /*message*/) {}
};

/// One way to move bytes. A job has one instance in each member, which outlives its channels. A
/// probe asks only for traits(), so what cannot be undone can wait until address() is called.
class COLLECTIVES_API Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  [[nodiscard]] virtual LinkTraits traits() const = 0;

  /// Two members can use this transport between them if their domains are equal.
  [[nodiscard]] virtual std::string domain() const { return {}; }

  /// Bytes that the library gives to every peer. Asked at start-up, before any open().
  [[nodiscard]] virtual std::string address() const { return {}; }

  /// May be called from several threads at once. Links should be made when they are first used.
  virtual std::unique_ptr<Channel> open(ChannelContext& context) = 0;

  /// Zero-filled memory, aligned to a page, that this transport sends faster than other memory; or
  /// null. It may outlive the transport. May be called from several threads at once.
  virtual std::shared_ptr<std::byte> allocate(std::size_t /*bytes*/) { return nullptr; }

  /// If not, elastic groups and newcomers do not use it. Asked before address().
  [[nodiscard]] virtual bool outlives_deaths() const { return true; }

  /// Whether its payloads stay within a host, or travel only in a TcpStream. If not,
  /// COLLECTIVES_ENCRYPT=always rules it out. Asked before address().
  [[nodiscard]] virtual bool can_be_confidential() const { return false; }

  /// If not, no thread of the library's own calls it or its channels, and the job's requests move
  /// only while a caller waits for a call or tests one. Asked after address().
  [[nodiscard]] virtual bool allows_progress_thread() const { return true; }
};

/// Throws Error, with the reason, where the transport is unavailable.
using TransportFactory = std::function<std::unique_ptr<Transport>()>;

/// Makes `name` usable in Options::transport and COLLECTIVES_TRANSPORT, for jobs formed later.
/// `auto` never selects it. A name is made of lower-case letters, digits and `_`, and is given
/// once.
COLLECTIVES_API void register_transport(std::string_view name, TransportFactory factory);

struct TransportStatus {
  std::string name;
  std::optional<LinkTraits> traits;  ///< Empty if the transport is unavailable here.
  std::string reason;                ///< Why it is unavailable; or else why `auto` can't use it.
};

/// Tries every transport, the built-in ones first.
COLLECTIVES_API std::vector<TransportStatus> probe_transports();

/// Equal in processes that can reach each other by SocketKind::local; a domain for transports that
/// work within a host.
COLLECTIVES_API std::string local_domain();

/// Like memcpy, but by the instructions that this processor runs fastest on memory that another
/// core has touched. Those can be several times faster than memcpy's.
COLLECTIVES_API void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes,
                                Stores stores = Stores::cached) noexcept;

}  // namespace collectives
