# Language, warnings and sanitizers, for every target of the project.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The code that -O3 would help is vectorised by hand, and the rest would only compile more slowly.
set(flags $<$<CONFIG:Release>:-O2>)
list(APPEND flags -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                  -Wno-missing-field-initializers)
# A fused multiply-add rounds once where other hosts round twice, and every rank must get the
# same bits.
list(APPEND flags -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # g++ 12 reports overlapping copies inside std::string's own operator+.
  list(APPEND flags -Wno-restrict)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # The std::stable_sort of g++ 12's library uses something that it has itself deprecated.
  list(APPEND flags -Wno-deprecated-declarations)
endif()
if(COLLECTIVES_WARNINGS_AS_ERRORS)
  list(APPEND flags -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${flags}>")

if(COLLECTIVES_SANITIZE)
  add_compile_options(-fsanitize=${COLLECTIVES_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${COLLECTIVES_SANITIZE})
  add_compile_definitions(COLLECTIVES_SANITIZED)
endif()
