keyway_library(keyway_common PkgConfig::libuv OpenSSL::SSL spdlog::spdlog yaml-cpp
               nlohmann_json::nlohmann_json PkgConfig::CLI11 Threads::Threads)
target_include_directories(keyway_common PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(keyway_common PUBLIC KEYWAY_VERSION="${PROJECT_VERSION}")
