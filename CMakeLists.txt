cmake_minimum_required(VERSION 3.22)
project(keyway VERSION 0.1.0 LANGUAGES CXX)

option(KEYWAY_TESTS "Build the unit tests" OFF)
option(KEYWAY_WERROR "Treat warnings as errors" OFF)
set(KEYWAY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# GCC 12 reports overlapping copies inside std::string that cannot happen (its bug 105329), and
# takes the sources that are compiled together for headers.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-subobject-linkage>"
                    $<$<BOOL:${KEYWAY_WERROR}>:-Werror>)
# Loading two fields at once stalls the processor if they have just been stored one by one, which on
# the data path they mostly have.
add_compile_options(-fno-tree-slp-vectorize)
if(KEYWAY_SANITIZE)
  add_compile_options(-fsanitize=${KEYWAY_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -O1 -g1
                      $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  add_link_options(-fsanitize=${KEYWAY_SANITIZE})
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(spdlog REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(CLI11 REQUIRED IMPORTED_TARGET CLI11)

# Compiles each folder's sources as one unit, which takes a third of the time. So file-local names
# must differ within a folder.
function(keyway_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${source})
    cmake_path(GET folder PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
endfunction()

# Makes a library of every source file below the current folder, except a program's main.cc.
function(keyway_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  keyway_compile_by_folder(${name} ${sources})
endfunction()

add_subdirectory(common)
add_subdirectory(proxy)
add_subdirectory(tools/keywayctl)
if(KEYWAY_TESTS)
  add_subdirectory(tests)
endif()
add_subdirectory(conf/package)
