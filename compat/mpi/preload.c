// What `collectives exec --mpi` preloads. It defines MPI's names, and leads each to the module for
// the ABI of the program's MPI, which may be loaded as late as an `import`.
//
// It is in C, and links nothing of ours, because every child process loads it too: a C++ runtime
// here would take the place of the one that a program brings.
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_once_t module_once = PTHREAD_ONCE_INIT;
static void* module;  // Null if none serves this MPI.

/// What the program would have called without this library. Null if there is nothing.
static void* next_definition(const char* name) {
  void* found = dlsym(RTLD_NEXT, name);
  // That does not see a library that was opened with RTLD_LOCAL, as Python opens them.
  Dl_info self;
  struct link_map* object = NULL;
  dladdr1(&module, &self, (void**)&object, RTLD_DL_LINKMAP);
  while (found == NULL && (object = object->l_next) != NULL) {
    void* library = dlopen(object->l_name, RTLD_LAZY | RTLD_NOLOAD);
    if (library == NULL) continue;
    found = dlsym(library, name);
    dlclose(library);
  }
  return found;
}

/// By names that each ABI's mpi.h puts into programs. Null for any other.
static const char* abi_of(void* library, const char* file) {
  // The ABI of the MPI 5 standard, which a product offers on top of its own.
  if (strstr(file, "libmpi_abi.") != NULL) return NULL;
  if (dlsym(library, "ompi_mpi_comm_world") != NULL) return "openmpi";
  return dlsym(library, "MPIR_Dup_fn") != NULL ? "mpich" : NULL;
}

static void load_module(void) {
  Dl_info mpi = {.dli_fname = "the program's MPI"};
  const char* abi = NULL;
  if (dladdr(next_definition("PMPI_Init"), &mpi) != 0) {
    // The module finds MPI among the global symbols.
    void* library = dlopen(mpi.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    abi = abi_of(library, mpi.dli_fname);
  }
  if (abi == NULL) {
    fprintf(stderr,
            "collectives: the MPI layer takes no call, since %s has neither Open MPI's ABI nor "
            "MPICH's.\n",
            mpi.dli_fname);
    return;
  }

  Dl_info self;
  dladdr(&module, &self);
  const char* slash = strrchr(self.dli_fname, '/');
  const int folder_length = slash != NULL ? (int)(slash + 1 - self.dli_fname) : 0;
  char file[PATH_MAX];
  snprintf(file, sizeof file, "%.*smpi-layer-%s.so", folder_length, self.dli_fname, abi);
  module = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  if (module == NULL) {
    fprintf(stderr,
            "collectives: the MPI layer takes no call, since its module for %s cannot be loaded: "
            "%s.\n",
            mpi.dli_fname, dlerror());
  }
}

/// Null without a module.
static void* in_module(const char* name) {
  pthread_once(&module_once, load_module);
  return module != NULL ? dlsym(module, name) : NULL;
}

static void* mpi_function(const char* name) {
  void* found = next_definition(name);
  if (found != NULL) return found;
  fprintf(stderr, "collectives: the program calls %s, which its MPI does not have.\n", name);
  abort();
}

static void* our_function(const char* name) {
  void* (*find)(const char*) = in_module("collectives_mpi_find");
  void* found = find != NULL ? find(name) : NULL;
  return found != NULL ? found : mpi_function(name);
}

static void start_module(void) {
  void (*start)(void) = in_module("collectives_mpi_start");
  if (start != NULL) start();
}

// Every argument of these functions is an integer or a pointer in either ABI, and so fills one
// register or one slot of the stack. That lets them be handed on without their types.
// Fortran's callers ignore the result.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define WORDS_1(type) type a
#define WORDS_2(type) WORDS_1(type), type b
#define WORDS_3(type) WORDS_2(type), type c
#define WORDS_4(type) WORDS_3(type), type d
#define WORDS_5(type) WORDS_4(type), type e
#define WORDS_6(type) WORDS_5(type), type f
#define WORDS_7(type) WORDS_6(type), type g
#define WORDS_8(type) WORDS_7(type), type h
#define WORDS_9(type) WORDS_8(type), type i
#define WORDS_10(type) WORDS_9(type), type j

// After its first call, `name` is one jump. The store of the target releases the module.
#define FORWARD(name, words)                                                   \
  static int first_##name(WORDS_##words(intptr_t));                            \
  static __typeof__(first_##name)* _Atomic target_##name = first_##name;       \
  int name(WORDS_##words(intptr_t)) { return target_##name(WORDS_##words()); } \
  static int first_##name(WORDS_##words(intptr_t)) {                           \
    target_##name = our_function(#name);                                       \
    return name(WORDS_##words());                                              \
  }

// Fortran has one more argument, for the error. Open MPI's mpi_f08 calls the last name.
#define COLLECTIVE(c_name, fortran_name, words, fortran_words) \
  FORWARD(MPI_##c_name, words)                                 \
  FORWARD(mpi_##fortran_name##_, fortran_words)                \
  FORWARD(ompi_##fortran_name##_f, fortran_words)

#define COUNTED_COLLECTIVE(c_name, fortran_name, words, fortran_words) \
  COLLECTIVE(c_name, fortran_name, words, fortran_words)               \
  FORWARD(MPI_##c_name##_c, words)

#define INIT(name, words)                         \
  int name(WORDS_##words(intptr_t)) {             \
    __typeof__(name)* init = mpi_function(#name); \
    const int result = init(WORDS_##words());     \
    start_module();                               \
    return result;                                \
  }
// NOLINTEND(bugprone-macro-parentheses)

COUNTED_COLLECTIVE(Allgather, allgather, 7, 8)
COUNTED_COLLECTIVE(Allgatherv, allgatherv, 8, 9)
COUNTED_COLLECTIVE(Allreduce, allreduce, 6, 7)
COUNTED_COLLECTIVE(Alltoall, alltoall, 7, 8)
COUNTED_COLLECTIVE(Alltoallv, alltoallv, 9, 10)
COUNTED_COLLECTIVE(Bcast, bcast, 5, 6)
COUNTED_COLLECTIVE(Gather, gather, 8, 9)
COUNTED_COLLECTIVE(Gatherv, gatherv, 9, 10)
COUNTED_COLLECTIVE(Reduce, reduce, 7, 8)
COUNTED_COLLECTIVE(Reduce_scatter, reduce_scatter, 6, 7)
COUNTED_COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, 6, 7)
COUNTED_COLLECTIVE(Scatter, scatter, 8, 9)
COUNTED_COLLECTIVE(Scatterv, scatterv, 9, 10)
COLLECTIVE(Barrier, barrier, 1, 2)
FORWARD(mpi_barrier_f08_, 2)  // MPICH's goes straight to PMPI_Barrier.

INIT(MPI_Init, 2)
INIT(MPI_Init_thread, 4)
INIT(mpi_init_, 1)
INIT(mpi_init_thread_, 3)
INIT(mpi_init_f08_, 1)
INIT(mpi_init_thread_f08_, 3)
