// How much of the machine Ferrule uses by default.
#pragma once

namespace ferrule {

/// One thread for each physical core that the process's affinity mask and CPU quota allow.
int default_thread_count();

}  // namespace ferrule
