#pragma once

#include <span>
#include <string_view>

namespace keyway {

struct DashboardFile {
  std::string_view path;
  const char* type;
  std::string_view text;
};

// The files of the dashboard folder, as they were at build time.
std::span<const DashboardFile> DashboardFiles();

}  // namespace keyway
