// Makes up for a side effect of any audit module. With one, glibc lays out static thread-local
// storage before it loads the program's libraries, and one that needs more than the spare kilobyte,
// such as jemalloc or ThreadSanitizer, then cannot be loaded.
#pragma once

#include <link.h>

namespace ferrule::ortapi {

/// Call it for each library that is loaded before the program starts. If those so far need more
/// static TLS than there is, it starts the program again with that much. Nothing of it has run yet.
void make_room_for_tls(const link_map& library);

}  // namespace ferrule::ortapi
