if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_executable(call-instructions count.cpp)
  target_link_libraries(call-instructions PRIVATE collectives)
endif()
