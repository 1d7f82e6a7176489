// The functions that the module imports; see host.h.
addToLibrary({
  ferrule_tell: (address, size) => Module["onNews"](address, size),
  // Replaces Emscripten's version, whose Atomics.waitAsync never settles and so keeps the module
  // and its memory alive forever. Without it, threads notify each other's mailboxes by postMessage.
  _emscripten_thread_mailbox_await: (thread) => {},
});
