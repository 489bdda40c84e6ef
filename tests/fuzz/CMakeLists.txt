# A project of its own, since it needs clang and only a few of the sources. See `run`.
cmake_minimum_required(VERSION 3.22)
project(keyway_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(root ${PROJECT_SOURCE_DIR}/../..)
find_package(OpenSSL 3 REQUIRED)
find_package(fmt REQUIRED)

add_compile_options(-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

file(GLOB sources ${root}/common/base/*.cc ${root}/common/resp/*.cc ${root}/common/slots/*.cc
     ${root}/common/net/address.cc ${root}/common/topology/stored_map*.cc)
add_library(subjects STATIC ${sources})
target_include_directories(subjects PUBLIC ${root})
target_link_libraries(subjects PUBLIC OpenSSL::Crypto fmt::fmt)

foreach(target request_framer reply_framer stored_map)
  add_executable(${target} ${target}.cc)
  target_link_libraries(${target} subjects)
endforeach()
