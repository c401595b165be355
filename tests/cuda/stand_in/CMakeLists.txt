# collectives_uses_stand_in(<target> <macro>)
# Defines the macro as the stand-in's file, or as "" in a build that has none.
function(collectives_uses_stand_in target macro)
  if(TARGET collectives_stand_in)
    set(file $<TARGET_FILE:collectives_stand_in>)
    add_dependencies(${target} collectives_stand_in)
  else()
    set(file "")
  endif()
  target_compile_definitions(${target} PRIVATE ${macro}="${file}")
endfunction()

# It needs CUDA's headers, but neither its compiler nor its libraries.
find_path(COLLECTIVES_CUDA_HEADERS cudaTypedefs.h
  HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_PATH
  PATHS /usr/local/cuda PATH_SUFFIXES include)
set(cuda_version 0)
if(EXISTS ${COLLECTIVES_CUDA_HEADERS}/crt/host_defines.h)
  file(STRINGS ${COLLECTIVES_CUDA_HEADERS}/cuda.h line REGEX "^#define CUDA_VERSION ")
  string(REGEX MATCH "[0-9]+" cuda_version "${line}")
endif()
if(cuda_version LESS 12080)
  message(STATUS "No headers of CUDA 12.8 or later: the tests of device memory are left out")
  return()
endif()

add_library(stand_in_settings INTERFACE)
target_include_directories(stand_in_settings INTERFACE .)
target_include_directories(stand_in_settings SYSTEM INTERFACE ${COLLECTIVES_CUDA_HEADERS})
target_link_libraries(stand_in_settings INTERFACE Threads::Threads)

# Its CUDA functions are hidden, so that a program which also has the real ones keeps those.
add_library(stand_in_runtime OBJECT
  runtime/calls.cpp runtime/capture.cpp runtime/contexts.cpp runtime/driver_table.cpp
  runtime/errors.cpp runtime/events.cpp runtime/graphs.cpp runtime/grids.cpp runtime/launches.cpp
  runtime/memory.cpp runtime/memory_operations.cpp runtime/queue.cpp runtime/streams.cpp
  runtime/virtual_memory.cpp)
target_link_libraries(stand_in_runtime PUBLIC stand_in_settings)

set(module ${PROJECT_SOURCE_DIR}/cuda/module)
add_library(stand_in_module OBJECT
  ${module}/calls.cpp ${module}/gpu.cpp ${module}/module.cpp ${module}/shared_memory.cpp)
target_link_libraries(stand_in_module PRIVATE stand_in_settings collectives_device_seam)
target_compile_definitions(stand_in_module PRIVATE collectives_device_driver=stand_in_module_driver)
set_target_properties(stand_in_runtime stand_in_module PROPERTIES
  UNITY_BUILD ${COLLECTIVES_UNITY_BUILD})

add_library(collectives_stand_in SHARED entry_points.cpp stand_in.cpp)
target_include_directories(collectives_stand_in PUBLIC . PRIVATE ${PROJECT_SOURCE_DIR}/cuda)
target_link_libraries(collectives_stand_in
  PUBLIC collectives_device_seam PRIVATE stand_in_module stand_in_runtime)
# ThreadSanitizer takes glibc's freeing of a loaded library's thread-locals for a race.
foreach(target stand_in_runtime stand_in_module collectives_stand_in)
  target_compile_options(${target} PRIVATE -ftls-model=initial-exec)
endforeach()
# Kernels read a buffer as 128-bit packs, whatever its type.
target_compile_options(collectives_stand_in PRIVATE -fno-strict-aliasing)
# As --fmad=false does for nvcc.
target_compile_options(collectives_stand_in PRIVATE -ffp-contract=off)
if(COLLECTIVES_SANITIZE)
  target_compile_options(collectives_stand_in PRIVATE -Og)
else()
  # A CUDA function that the double lacks fails the build.
  target_link_options(collectives_stand_in PRIVATE LINKER:--no-undefined)
endif()
set_target_properties(collectives_stand_in PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

collectives_test(cuda_rules
  SOURCES rules/capture_test.cpp rules/context_test.cpp rules/memory_test.cpp rules/stream_test.cpp
  USES collectives_support stand_in_runtime TIMEOUT 60)
