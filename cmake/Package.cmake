# Installs the library, its headers, and the files by which CMake and pkg-config find them. The
# installation can be moved.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/collectives)

install(TARGETS collectives EXPORT collectives)
install(DIRECTORY include/collectives TYPE INCLUDE)
install(EXPORT collectives NAMESPACE collectives:: DESTINATION ${package_folder}
        FILE collectives-targets.cmake)

# The contract suite for transports goes as source, so that only those who run it need GoogleTest.
set(contract_folder ${CMAKE_INSTALL_DATADIR}/collectives/contract)
install(DIRECTORY tests/transports/contract/ DESTINATION ${contract_folder})
add_library(collectives_contract INTERFACE)
target_sources(collectives_contract INTERFACE
  $<INSTALL_INTERFACE:${contract_folder}/transport_contract.cpp>
  $<INSTALL_INTERFACE:${contract_folder}/wiring.cpp>)
target_include_directories(collectives_contract INTERFACE $<INSTALL_INTERFACE:${contract_folder}>)
target_link_libraries(collectives_contract INTERFACE collectives $<INSTALL_INTERFACE:GTest::gtest>)
set_target_properties(collectives_contract PROPERTIES EXPORT_NAME contract)
install(TARGETS collectives_contract EXPORT contract)
install(EXPORT contract NAMESPACE collectives:: DESTINATION ${package_folder}
        FILE collectives-contract.cmake)

# Every release runs the programs of earlier ones.
write_basic_package_version_file(collectives-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/collectives-config.cmake ${PROJECT_BINARY_DIR}/collectives-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/collectives.pc.in collectives.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/collectives.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# The licences of the libraries that are compiled in, or that a wheel carries, from Debian's and
# Ubuntu's packages of them.
set(licence_folder ${CMAKE_INSTALL_DOCDIR}/licenses)
set(bundled libsodium-dev libssl-dev libxxhash-dev libfmt-dev)
if(COLLECTIVES_BUILD_TOOLS)
  list(APPEND bundled libcli11-dev nlohmann-json3-dev libsimdjson-dev)
  # simdjson's file only refers to it.
  install(FILES /usr/share/common-licenses/Apache-2.0 DESTINATION ${licence_folder} OPTIONAL)
endif()
foreach(package IN LISTS bundled)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION ${licence_folder} RENAME ${package}
          OPTIONAL)
endforeach()
