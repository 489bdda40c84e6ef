#include "proxy/commands/base/session.h"

namespace keyway {

Watch::~Watch() {
  if (link && link->ready() && !cleared) link->Send({resp::Encode("UNWATCH")}, {});
}

}  // namespace keyway
