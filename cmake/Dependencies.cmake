# What the library itself needs. All are private: nothing of them shows in its interface.

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

find_path(COLLECTIVES_SODIUM_INCLUDE_DIR sodium.h REQUIRED)
find_library(COLLECTIVES_SODIUM_LIBRARY NAMES libsodium.a sodium REQUIRED)
add_library(collectives_sodium INTERFACE)
target_include_directories(collectives_sodium SYSTEM INTERFACE ${COLLECTIVES_SODIUM_INCLUDE_DIR})
target_link_libraries(collectives_sodium INTERFACE ${COLLECTIVES_SODIUM_LIBRARY})

# A copy of its own, which the program can neither configure nor shut down.
find_path(COLLECTIVES_CRYPTO_INCLUDE_DIR openssl/core_names.h REQUIRED)
find_library(COLLECTIVES_CRYPTO_LIBRARY NAMES libcrypto.a crypto REQUIRED)
add_library(collectives_crypto INTERFACE)
target_include_directories(collectives_crypto SYSTEM INTERFACE ${COLLECTIVES_CRYPTO_INCLUDE_DIR})
target_link_libraries(collectives_crypto INTERFACE ${COLLECTIVES_CRYPTO_LIBRARY})

find_path(COLLECTIVES_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
add_library(collectives_xxhash INTERFACE)
target_include_directories(collectives_xxhash SYSTEM INTERFACE ${COLLECTIVES_XXHASH_INCLUDE_DIR})
target_compile_definitions(collectives_xxhash INTERFACE XXH_INLINE_ALL)
