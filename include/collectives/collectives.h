/* The C interface. Each function means what its namesake in <collectives/communicator.hpp> does.
 *
 * A function returns COLL_SUCCESS or the reason for its failure, and coll_last_error() then gives
 * the text. An options pointer may be null for the defaults. Otherwise start from the struct's
 * initialiser, which records its size, so that a program keeps working with later libraries:
 *
 *   coll_call_options options = COLL_CALL_OPTIONS_INIT;
 *   options.op = COLL_AVG;
 */
#ifndef COLLECTIVES_COLLECTIVES_H
#define COLLECTIVES_COLLECTIVES_H

#include <collectives/export.h>

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum coll_status {
  COLL_SUCCESS = 0,
  COLL_INVALID_ARGUMENT = 1,
  COLL_MISMATCH = 2,
  COLL_TIMEOUT = 3,
  COLL_PEER_FAILED = 4,
  COLL_MEMBERSHIP_CHANGED = 5,
  COLL_REVOKED = 6,
  COLL_EVICTED = 7,
  COLL_NO_QUORUM = 8,
  COLL_NOT_ADMITTED = 9,
  COLL_BOOTSTRAP = 10,
  COLL_UNSUPPORTED = 11,
  COLL_SYSTEM = 12,
  COLL_STATE_LOST = 13
} coll_status;

typedef enum coll_data_type {
  COLL_F64 = 0,
  COLL_F32 = 1,
  COLL_F16 = 2,
  COLL_BF16 = 3,
  COLL_F8E4M3 = 4,
  COLL_F8E5M2 = 5,
  COLL_I64 = 6,
  COLL_I32 = 7,
  COLL_I16 = 8,
  COLL_I8 = 9,
  COLL_U64 = 10,
  COLL_U32 = 11,
  COLL_U16 = 12,
  COLL_U8 = 13
} coll_data_type;

typedef enum coll_reduce_op {
  COLL_SUM = 0,
  COLL_AVG = 1,
  COLL_PROD = 2,
  COLL_MIN = 3,
  COLL_MAX = 4,
  COLL_BIT_AND = 5,
  COLL_BIT_OR = 6,
  COLL_BIT_XOR = 7
} coll_reduce_op;

typedef enum coll_on_failure { COLL_RAISE = 0, COLL_SHRINK = 1, COLL_REPLACE = 2 } coll_on_failure;

typedef enum coll_memory_kind {
  COLL_MEMORY_UNKNOWN = 0,
  COLL_MEMORY_HOST = 1,
  COLL_MEMORY_DEVICE = 2
} coll_memory_kind;

typedef enum coll_log_level {
  COLL_LOG_DEFAULT = 0,
  COLL_LOG_OFF = 1,
  COLL_LOG_WARN = 2,
  COLL_LOG_INFO = 3,
  COLL_LOG_DEBUG = 4
} coll_log_level;

typedef struct coll_comm coll_comm;
typedef struct coll_request coll_request;

/* A zero, a null or a -1 from the initialiser leaves the default, or the environment's value. */
typedef struct coll_options {
  size_t struct_size;
  coll_on_failure on_failure;
  int device;
  int64_t timeout_ms;
  int64_t heartbeat_timeout_ms;
  void (*log)(void* context, coll_log_level level, const char* line);
  void* log_context;
  int rank;
  int size;
  const char* rendezvous;
  const char* secret;
  const char* transport;
  const char* network_interface;
  coll_log_level log_level;
  int join;
  int waive_quorum; /* Not 0: Options::require_quorum is false. */
  int reserved;
  const char* fused;
  const char* tuning;
  int (*interrupted)(void* context);
  void* interrupted_context;
  const char* trace;
  int trace_mib;
  int reserved_too;
  const char* metrics;
  const char* name;
  const char* encrypt;
} coll_options;

#define COLL_OPTIONS_INIT \
  {sizeof(coll_options),  \
   COLL_RAISE,            \
   -1,                    \
   0,                     \
   0,                     \
   NULL,                  \
   NULL,                  \
   -1,                    \
   -1,                    \
   NULL,                  \
   NULL,                  \
   NULL,                  \
   NULL,                  \
   COLL_LOG_DEFAULT,      \
   -1,                    \
   0,                     \
   0,                     \
   NULL,                  \
   NULL,                  \
   NULL,                  \
   NULL,                  \
   NULL,                  \
   0,                     \
   0,                     \
   NULL,                  \
   NULL,                  \
   NULL}

typedef struct coll_create_options {
  size_t struct_size;
  int rank;
  int size;
  const char* rendezvous;
  /* Puts every rank's `bytes` from `mine` into `all`, in rank order. Returns 0 on success. */
  int (*all_gather)(void* context, const void* mine, void* all, size_t bytes);
  void* all_gather_context;
  const char* secret;
  int join;
  int read_environment;
} coll_create_options;

#define COLL_CREATE_OPTIONS_INIT {sizeof(coll_create_options), 0, 1, NULL, NULL, NULL, NULL, 0, 0}

typedef struct coll_outcome {
  int contributors;
  int membership_changed;
} coll_outcome;

/* For every call. Each reads the fields that apply to it. */
typedef struct coll_call_options {
  size_t struct_size;
  coll_reduce_op op;
  int root;
  double scale;
  int reproducible;
  int tag;
  const char* algorithm;
  int64_t timeout_ms;
  coll_memory_kind memory;
  int has_stream;
  void* stream;
  coll_outcome* outcome; /* If not null, a blocking collective writes its outcome here. */
} coll_call_options;

#define COLL_CALL_OPTIONS_INIT \
  {sizeof(coll_call_options), COLL_SUM, 0, 1.0, 0, 0, NULL, 0, COLL_MEMORY_UNKNOWN, 0, NULL, NULL}

/* Of the library that is loaded. Any pointer may be null. */
COLLECTIVES_API void coll_version(int* major, int* minor, int* patch);

/* Such as "peer_failed". */
COLLECTIVES_API const char* coll_status_name(coll_status status);

/* The text of this thread's last failure, and the members at fault. Valid until its next failure.
 */
COLLECTIVES_API const char* coll_last_error(void);
COLLECTIVES_API const int* coll_last_culprits(size_t* count);

/* Communicators. With a negative colour, coll_split gives null. */
COLLECTIVES_API coll_status coll_from_environment(const coll_options* options, coll_comm** comm);
COLLECTIVES_API coll_status coll_create(const coll_create_options* how, const coll_options* options,
                                        coll_comm** comm);
COLLECTIVES_API coll_status coll_split(coll_comm* comm, int color, int key,
                                       const coll_options* options, coll_comm** part);
COLLECTIVES_API coll_status coll_subgroup(coll_comm* comm, const int* members, size_t count,
                                          const char* name, const coll_options* options,
                                          coll_comm** part);

/* Null is allowed. */
COLLECTIVES_API void coll_destroy(coll_comm* comm);

/* For a null communicator these give -1, except for a size and an epoch of 0 and null members. */
COLLECTIVES_API int coll_rank(const coll_comm* comm);
COLLECTIVES_API int coll_size(const coll_comm* comm);
COLLECTIVES_API int coll_local_rank(const coll_comm* comm);
COLLECTIVES_API int coll_id(const coll_comm* comm);
COLLECTIVES_API uint64_t coll_epoch(const coll_comm* comm);
COLLECTIVES_API const int* coll_members(const coll_comm* comm);

COLLECTIVES_API coll_status coll_block(const coll_comm* comm, size_t count, int rank,
                                       size_t* block_offset, size_t* block_count);

/* The name lasts as long as the communicator. */
COLLECTIVES_API coll_status coll_transport_to(const coll_comm* comm, int rank, const char** name);
COLLECTIVES_API coll_status coll_device_transport_to(const coll_comm* comm, int rank,
                                                     const char** name);
COLLECTIVES_API coll_status coll_is_fused(const coll_comm* comm, int* fused);

/* Host memory that peers read in place; see Communicator::allocate. It may outlive the
 * communicator. coll_free takes null too. */
typedef struct coll_allocation coll_allocation;
COLLECTIVES_API coll_status coll_allocate(coll_comm* comm, size_t bytes, void** data,
                                          coll_allocation** allocation);
/* The same for device memory, as a collective call. */
COLLECTIVES_API coll_status coll_device_allocate(coll_comm* comm, size_t bytes, void** data,
                                                 coll_allocation** allocation);
COLLECTIVES_API void coll_free(coll_allocation* allocation);

/* `count` is in elements. For coll_reduce_scatter and coll_all_gather it is that of the whole,
 * which coll_block cuts. For coll_gather, coll_scatter and coll_all_to_all it is that of one rank's
 * block.
 *
 * The _async form of each never waits. It gives a request, or with a null `request` leaves the call
 * to coll_synchronize. */
COLLECTIVES_API coll_status coll_all_reduce(coll_comm* comm, const void* in, void* out,
                                            size_t count, coll_data_type type,
                                            const coll_call_options* options);
COLLECTIVES_API coll_status coll_reduce_scatter(coll_comm* comm, const void* in, void* out,
                                                size_t count, coll_data_type type,
                                                const coll_call_options* options);
COLLECTIVES_API coll_status coll_reduce(coll_comm* comm, const void* in, void* out, size_t count,
                                        coll_data_type type, const coll_call_options* options);
COLLECTIVES_API coll_status coll_broadcast(coll_comm* comm, void* data, size_t count,
                                           coll_data_type type, const coll_call_options* options);
COLLECTIVES_API coll_status coll_gather(coll_comm* comm, const void* in, void* out, size_t count,
                                        coll_data_type type, const coll_call_options* options);
COLLECTIVES_API coll_status coll_scatter(coll_comm* comm, const void* in, void* out, size_t count,
                                         coll_data_type type, const coll_call_options* options);
COLLECTIVES_API coll_status coll_all_gather(coll_comm* comm, const void* in, void* out,
                                            size_t count, coll_data_type type,
                                            const coll_call_options* options);
COLLECTIVES_API coll_status coll_all_to_all(coll_comm* comm, const void* in, void* out,
                                            size_t count, coll_data_type type,
                                            const coll_call_options* options);
COLLECTIVES_API coll_status coll_all_to_all_v(coll_comm* comm, const void* in,
                                              const size_t* send_counts, void* out,
                                              const size_t* receive_counts, coll_data_type type,
                                              const coll_call_options* options);
COLLECTIVES_API coll_status coll_barrier(coll_comm* comm, const coll_call_options* options);
COLLECTIVES_API coll_status coll_send(coll_comm* comm, const void* data, size_t count,
                                      coll_data_type type, int to,
                                      const coll_call_options* options);
COLLECTIVES_API coll_status coll_receive(coll_comm* comm, void* data, size_t count,
                                         coll_data_type type, int from,
                                         const coll_call_options* options);

COLLECTIVES_API coll_status coll_all_reduce_async(coll_comm* comm, const void* in, void* out,
                                                  size_t count, coll_data_type type,
                                                  const coll_call_options* options,
                                                  coll_request** request);
COLLECTIVES_API coll_status coll_reduce_scatter_async(coll_comm* comm, const void* in, void* out,
                                                      size_t count, coll_data_type type,
                                                      const coll_call_options* options,
                                                      coll_request** request);
COLLECTIVES_API coll_status coll_reduce_async(coll_comm* comm, const void* in, void* out,
                                              size_t count, coll_data_type type,
                                              const coll_call_options* options,
                                              coll_request** request);
COLLECTIVES_API coll_status coll_broadcast_async(coll_comm* comm, void* data, size_t count,
                                                 coll_data_type type,
                                                 const coll_call_options* options,
                                                 coll_request** request);
COLLECTIVES_API coll_status coll_gather_async(coll_comm* comm, const void* in, void* out,
                                              size_t count, coll_data_type type,
                                              const coll_call_options* options,
                                              coll_request** request);
COLLECTIVES_API coll_status coll_scatter_async(coll_comm* comm, const void* in, void* out,
                                               size_t count, coll_data_type type,
                                               const coll_call_options* options,
                                               coll_request** request);
COLLECTIVES_API coll_status coll_all_gather_async(coll_comm* comm, const void* in, void* out,
                                                  size_t count, coll_data_type type,
                                                  const coll_call_options* options,
                                                  coll_request** request);
COLLECTIVES_API coll_status coll_all_to_all_async(coll_comm* comm, const void* in, void* out,
                                                  size_t count, coll_data_type type,
                                                  const coll_call_options* options,
                                                  coll_request** request);
COLLECTIVES_API coll_status coll_all_to_all_v_async(coll_comm* comm, const void* in,
                                                    const size_t* send_counts, void* out,
                                                    const size_t* receive_counts,
                                                    coll_data_type type,
                                                    const coll_call_options* options,
                                                    coll_request** request);
COLLECTIVES_API coll_status coll_barrier_async(coll_comm* comm, const coll_call_options* options,
                                               coll_request** request);
COLLECTIVES_API coll_status coll_send_async(coll_comm* comm, const void* data, size_t count,
                                            coll_data_type type, int to,
                                            const coll_call_options* options,
                                            coll_request** request);
COLLECTIVES_API coll_status coll_receive_async(coll_comm* comm, void* data, size_t count,
                                               coll_data_type type, int from,
                                               const coll_call_options* options,
                                               coll_request** request);

/* `sender` gets a rank, and is the library's for as long as `data` is. A batch cannot hold these.
 */
COLLECTIVES_API coll_status coll_receive_any(coll_comm* comm, void* data, size_t count,
                                             coll_data_type type, int* sender,
                                             const coll_call_options* options);
COLLECTIVES_API coll_status coll_receive_any_async(coll_comm* comm, void* data, size_t count,
                                                   coll_data_type type, int* sender,
                                                   const coll_call_options* options,
                                                   coll_request** request);

/* Waits, and frees the request whatever the result. `outcome` may be null. */
COLLECTIVES_API coll_status coll_wait(coll_request* request, coll_outcome* outcome);

/* Orders later work on a cudaStream_t after the call. The request stays. */
COLLECTIVES_API coll_status coll_wait_on_stream(coll_request* request, void* stream);

/* Sets `finished` to whether coll_wait would return at once. The request stays. */
COLLECTIVES_API coll_status coll_test(coll_request* request, int* finished);

/* Whether the buffers are the caller's again; see Request::has_ended. The request stays. */
COLLECTIVES_API int coll_has_ended(const coll_request* request);

/* Frees the request, and leaves its call to coll_synchronize. */
COLLECTIVES_API void coll_detach(coll_request* request);

COLLECTIVES_API coll_status coll_synchronize(coll_comm* comm);

/* From coll_batch_begin on, the communicator's calls are checked and collected, not made; an _async
 * one gives a null request. One of the other three ends that: it makes them as one call, or drops
 * them. */
COLLECTIVES_API coll_status coll_batch_begin(coll_comm* comm);
COLLECTIVES_API coll_status coll_batch_run(coll_comm* comm, coll_outcome* outcome);
COLLECTIVES_API coll_status coll_batch_run_async(coll_comm* comm, coll_request** request);
COLLECTIVES_API void coll_batch_discard(coll_comm* comm);

/* Membership. Each is the Communicator's method of that name. */
typedef struct coll_buffer {
  void* data;
  size_t count;
  coll_data_type type;
  coll_memory_kind memory;
} coll_buffer;

/* Its pointers are valid until the next coll_last_change on that communicator. */
typedef struct coll_change {
  const int* joined;
  size_t joined_count;
  const int* left;
  size_t left_count;
  const char* reason;
} coll_change;

COLLECTIVES_API coll_status coll_shrink(coll_comm* comm, const int* exclude, size_t count);
COLLECTIVES_API coll_status coll_revoke(coll_comm* comm);

/* `outcome` may be null. */
COLLECTIVES_API coll_status coll_admit(coll_comm* comm, const coll_buffer* state, size_t count,
                                       coll_outcome* outcome);
COLLECTIVES_API int coll_is_newcomer(const coll_comm* comm);
COLLECTIVES_API coll_status coll_rejoin(coll_comm* comm);
COLLECTIVES_API coll_status coll_last_change(coll_comm* comm, coll_change* change);

COLLECTIVES_API coll_status coll_host_of(const coll_comm* comm, int rank, int* host);
COLLECTIVES_API int coll_is_replacement(const coll_comm* comm);
COLLECTIVES_API coll_status coll_drain(coll_comm* comm);

/* State that outlives its rank's process, with COLL_REPLACE; see <collectives/protected_state.hpp>.
 * A zero leaves the default of `copies` or `every`. coll_state_destroy takes null too. */
typedef struct coll_state coll_state;
COLLECTIVES_API coll_status coll_state_create(coll_comm* world, int copies, int every,
                                              coll_state** state);
COLLECTIVES_API void coll_state_destroy(coll_state* state);

typedef struct coll_part_options {
  size_t struct_size;
  const coll_comm* equals; /* If not null, the part is replicated on those ranks. */
  coll_memory_kind memory;
  int overlaps;
} coll_part_options;

#define COLL_PART_OPTIONS_INIT {sizeof(coll_part_options), NULL, COLL_MEMORY_UNKNOWN, 0}

COLLECTIVES_API coll_status coll_state_add(coll_state* state, const char* name, void* data,
                                           size_t count, coll_data_type type,
                                           const coll_part_options* options);

/* A part whose size changes. `save` says where it is now, and `load` gets its bytes. Both return 0
 * on success. */
COLLECTIVES_API coll_status coll_state_add_variable(
    coll_state* state, const char* name, int (*save)(void* context, coll_buffer* part),
    int (*load)(void* context, const void* data, size_t bytes), void* context,
    const coll_part_options* options);

/* `step` returns COLL_SUCCESS, or the status of the first call that has failed. That ends the loop
 * with that status, unless the job has failed. A process that has been drained calls exit(0). */
COLLECTIVES_API coll_status coll_state_run(coll_state* state, int64_t steps,
                                           coll_status (*step)(void* context, int64_t number),
                                           void* context);

/* For a step. */
COLLECTIVES_API coll_status coll_state_before_update(coll_state* state);
COLLECTIVES_API coll_status coll_state_stop(coll_state* state);
COLLECTIVES_API int coll_state_is_redone(const coll_state* state);

/* Where the bytes and the time went; see <collectives/telemetry.hpp>. Times are in seconds. The
 * library owns what these functions point to, until their next call on that communicator. Later
 * versions may lengthen coll_goodput, but none of the structs that come in arrays. */
typedef struct coll_operation_counters {
  const char* name;
  uint64_t calls;
  uint64_t bytes_sent;
  double time;
  double waiting;
} coll_operation_counters;

typedef struct coll_peer_counters {
  int member;
  uint64_t bytes_sent;
} coll_peer_counters;

typedef struct coll_counters {
  const coll_operation_counters* operations;
  size_t operation_count;
  const coll_peer_counters* peers;
  size_t peer_count;
} coll_counters;

typedef struct coll_straggler {
  int member;
  int rank;
  double lateness;
  double share;
} coll_straggler;

typedef struct coll_goodput {
  double wall;
  double useful;
  double communication;
  double stragglers;
  double detection;
  double recovery;
  double redone;
  uint64_t steps;
  uint64_t slow_steps;
  double conformance;
  double budget_burn;
} coll_goodput;

COLLECTIVES_API coll_status coll_get_counters(coll_comm* comm, const coll_counters** counters);
COLLECTIVES_API coll_status coll_get_goodput(coll_comm* comm, const coll_goodput** goodput);

/* A zero leaves the default of `threshold`, `target` or `window`, and a -1 that of `steps_done`. */
COLLECTIVES_API coll_status coll_find_stragglers(coll_comm* comm, double threshold,
                                                 const coll_straggler** stragglers, size_t* count);
COLLECTIVES_API coll_status coll_mark_step(coll_comm* comm, int64_t steps_done);
COLLECTIVES_API coll_status coll_set_objective(coll_comm* comm, double step_time, double target,
                                               int window);

#ifdef __cplusplus
}
#endif

#endif
