include(${PROJECT_SOURCE_DIR}/cmake/Testing.cmake)

foreach(folder cuda/stand_in support base net control bootstrap telemetry reduce schedule
               algorithms engine simulation transports communicator cuda/code training fuzz)
  add_subdirectory(${folder})
endforeach()
if(TARGET collectives_stand_in)
  add_subdirectory(cuda/offload)
  add_subdirectory(compat/nccl)
endif()

if(COLLECTIVES_BUILD_TOOLS)
  foreach(folder tools benchmarks examples names)
    add_subdirectory(${folder})
  endforeach()
  # These run the library inside other programs, which no sanitizer has built.
  if(NOT COLLECTIVES_SANITIZE)
    foreach(folder cluster package release docs)
      add_subdirectory(${folder})
    endforeach()
    add_subdirectory(compat/mpi)
  endif()
endif()
