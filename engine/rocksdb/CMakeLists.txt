cmake_minimum_required(VERSION 3.20)
project(barelog_rocksdb LANGUAGES CXX)
include(GNUInstallDirs)

option(BARELOG_TESTS "Build the tests, which need GoogleTest" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug also builds the engine unoptimized" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-Wall -Wextra)

# RocksDB's own CMake package would ask for the headers of every library that RocksDB uses.
find_path(ROCKSDB_INCLUDE_DIR rocksdb/file_system.h)
find_library(ROCKSDB_LIBRARY rocksdb)
if(NOT ROCKSDB_INCLUDE_DIR OR NOT ROCKSDB_LIBRARY)
  message(FATAL_ERROR "RocksDB is missing. Install librocksdb-dev, or set CMAKE_PREFIX_PATH")
endif()
add_library(rocksdb INTERFACE)
target_include_directories(rocksdb SYSTEM INTERFACE "${ROCKSDB_INCLUDE_DIR}")
find_package(Threads REQUIRED)
target_link_libraries(rocksdb INTERFACE "${ROCKSDB_LIBRARY}" Threads::Threads)

find_program(CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)
cmake_path(SET workspace NORMALIZE "${PROJECT_SOURCE_DIR}/../..")
set(CARGO_TARGET_DIR "$ENV{CARGO_TARGET_DIR}" CACHE STRING "Where Cargo builds, if not in target/")
set(cargo_target "${CARGO_TARGET_DIR}")
if(NOT cargo_target)
  set(cargo_target target)
endif()
cmake_path(ABSOLUTE_PATH cargo_target BASE_DIRECTORY "${workspace}")
if(CMAKE_BUILD_TYPE STREQUAL Debug)
  set(engine "${cargo_target}/debug/libbarelog_c.a")
else()
  set(engine "${cargo_target}/release/libbarelog_c.a")
  set(cargo_profile --release)
endif()
add_custom_target(engine
  COMMAND "${CARGO}" build --locked -p barelog-c --target-dir "${cargo_target}" ${cargo_profile}
  WORKING_DIRECTORY "${workspace}" BYPRODUCTS "${engine}" USES_TERMINAL VERBATIM)
add_library(barelog_c INTERFACE)
add_dependencies(barelog_c engine)
target_include_directories(barelog_c SYSTEM INTERFACE "${workspace}/engine/c/include")
target_link_libraries(barelog_c INTERFACE "${engine}" ${CMAKE_DL_LIBS})

add_library(objects OBJECT
  src/device.cc src/file_system.cc src/folder.cc src/status.cc src/store.cc src/stub.cc
  src/wal.cc src/wal_reader.cc src/wal_writer.cc src/wals.cc)
target_include_directories(objects PUBLIC include)
target_link_libraries(objects PUBLIC rocksdb barelog_c)

# The engine's symbols stay inside, so that a host may also link libbarelog.
add_library(barelog_rocksdb SHARED)
target_include_directories(barelog_rocksdb PUBLIC include)
target_link_libraries(barelog_rocksdb PRIVATE objects PUBLIC rocksdb)
target_link_options(barelog_rocksdb PRIVATE LINKER:--exclude-libs,ALL,--gc-sections,-z,nodelete)

add_executable(barelog-rocksdb src/main.cc)
target_link_libraries(barelog-rocksdb PRIVATE objects)
target_link_options(barelog-rocksdb PRIVATE LINKER:--gc-sections)

install(TARGETS barelog_rocksdb barelog-rocksdb)
install(DIRECTORY include/ TYPE INCLUDE)

if(BARELOG_TESTS)
  find_package(GTest REQUIRED)
  add_executable(suite
    tests/crashes.cc tests/failures.cc tests/features.cc tests/fixture.cc tests/mistakes.cc)
  target_link_libraries(suite PRIVATE barelog_rocksdb barelog_c GTest::gtest_main GTest::gmock)
  target_compile_definitions(suite PRIVATE
    "BUILD=\"${PROJECT_BINARY_DIR}\"" "SOURCE=\"${PROJECT_SOURCE_DIR}\"")
  foreach(program checker host)
    add_executable(${program} tests/${program}.cc)
    target_link_libraries(${program} PRIVATE barelog_rocksdb)
  endforeach()
  add_dependencies(suite barelog-rocksdb checker host)
  # Only Clang links a fuzzer, so it is made only on request.
  add_executable(fuzz_stub EXCLUDE_FROM_ALL tests/fuzz_stub.cc src/status.cc src/stub.cc)
  target_link_libraries(fuzz_stub PRIVATE rocksdb barelog_c)
  if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
    target_compile_options(fuzz_stub PRIVATE -fsanitize=fuzzer,address,undefined)
    target_link_options(fuzz_stub PRIVATE -fsanitize=fuzzer,address,undefined)
  endif()
endif()
