collectives_layer(reduce
  SOURCES kernels.cpp baseline.cpp avx2.cpp avx512.cpp neon.cpp
  USES collectives_base)

# Each instruction set is a file with flags of its own.
set_target_properties(collectives_reduce PROPERTIES UNITY_BUILD OFF)

# The loops depend on NaNs, signed zeros and the order of additions, whatever flags the build was
# given.
target_compile_options(collectives_reduce PRIVATE -O2 -fno-fast-math -ffp-contract=off)

if(COLLECTIVES_SANITIZE)
  # Instrumenting every inlined copy of each helper makes these files several times slower to build.
  target_compile_options(collectives_reduce PRIVATE -Og)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set_source_files_properties(avx2.cpp PROPERTIES COMPILE_OPTIONS "-mavx2;-mf16c")
  set_source_files_properties(avx512.cpp PROPERTIES
    COMPILE_OPTIONS "-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mf16c")
endif()
