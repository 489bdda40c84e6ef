keyway_library(keyway_ctl keyway_common PkgConfig::httplib)

add_executable(keywayctl main.cc)
target_link_libraries(keywayctl PRIVATE keyway_ctl)
