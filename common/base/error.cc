#include "common/base/error.h"

#include <cstdio>
#include <cstdlib>

namespace keyway {

void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "keyway: broken invariant: %s\n", what);
  std::abort();
}

}  // namespace keyway
