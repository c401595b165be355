# These are written to NCCL's own header. They run on the stand-in, and in gpu-check on CUDA.
find_path(COLLECTIVES_NCCL_HEADERS nccl.h HINTS ${COLLECTIVES_CUDA_HEADERS})
set(nccl_version 0)
if(COLLECTIVES_NCCL_HEADERS)
  file(STRINGS ${COLLECTIVES_NCCL_HEADERS}/nccl.h line REGEX "^#define NCCL_VERSION_CODE ")
  string(REGEX MATCH "[0-9]+" nccl_version "${line}")
endif()
if(nccl_version LESS 22809)
  message(STATUS "No header of NCCL 2.28.9 or later: the NCCL layer's tests are left out")
  return()
endif()

add_library(nccl_headers INTERFACE)
target_include_directories(nccl_headers SYSTEM INTERFACE
  ${COLLECTIVES_NCCL_HEADERS} ${COLLECTIVES_CUDA_HEADERS} ${COLLECTIVES_CUDA_HEADERS}/cccl)

# The stand-in's library hides its CUDA functions. A program that calls them takes its objects
# instead, and exports the driver.
add_library(nccl_client INTERFACE)
target_link_libraries(nccl_client INTERFACE
  nccl_headers Threads::Threads $<TARGET_OBJECTS:collectives_stand_in>
  $<TARGET_OBJECTS:stand_in_module> $<TARGET_OBJECTS:stand_in_runtime>)
target_link_options(nccl_client INTERFACE LINKER:--export-dynamic-symbol=collectives_device_driver)
add_dependencies(nccl_client collectives_stand_in)

add_library(nccl_cases OBJECT ../../support/processes.cpp failure_test.cpp groups_test.cpp
  property_test.cpp refusals_test.cpp start_up_test.cpp)
target_include_directories(nccl_cases PRIVATE ../..)
target_link_libraries(nccl_cases PUBLIC collectives_nccl nccl_headers GTest::gmock)
target_compile_options(nccl_cases PRIVATE -O0)
set_target_properties(nccl_cases PROPERTIES UNITY_BUILD ${COLLECTIVES_UNITY_BUILD})

collectives_test(nccl USES nccl_cases nccl_client TIMEOUT 120)
if(COLLECTIVES_HAVE_CUDA)
  collectives_test_program(nccl_on_cuda_test USES nccl_cases CUDA::cudart_static GTest::gtest_main)
endif()

# A sanitizer's runtime must come before anything that is preloaded, and it has seen these calls.
if(COLLECTIVES_SANITIZE)
  return()
endif()

# add_trainer(<name> <library>)
function(add_trainer name library)
  collectives_test_program(${name} SOURCES trainer.c USES ${library} nccl_client)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX UNITY_BUILD OFF)
endfunction()

add_trainer(nccl_trainer collectives_nccl)
set(classes Exports Linked)
find_library(COLLECTIVES_NCCL_LIBRARY nccl HINTS ${COLLECTIVES_NCCL_HEADERS}/../lib)
if(COLLECTIVES_NCCL_LIBRARY)
  add_trainer(nccl_trainer_on_nccl ${COLLECTIVES_NCCL_LIBRARY})
  list(APPEND classes Preloaded)
endif()
collectives_python_test(nccl_programs programs_test.py CLASSES ${classes}
  ENVIRONMENT LAYER=$<TARGET_FILE:collectives_nccl> NCCL_HEADER=${COLLECTIVES_NCCL_HEADERS}/nccl.h)
