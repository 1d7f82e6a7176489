// The functions that the module imports; see host.h.
addToLibrary({
  ferrule_tell: (address, size) => Module["onNews"](address, size),
  // Replaces Emscripten's, whose Atomics.waitAsync never settles and so keeps the module and its
  // memory alive for good. Without it, threads tell each other of mail by postMessage.
  _emscripten_thread_mailbox_await: (thread) => {},
});
