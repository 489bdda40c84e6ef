keyway_library(keyway_ctl keyway_common PkgConfig::httplib)
