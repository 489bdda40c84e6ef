keyway_library(keyway_proxy keyway_common PkgConfig::httplib)
