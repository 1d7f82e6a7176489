// The functions that the module imports; see host.h.
addToLibrary({
  ferrule_tell: (address, size) => Module["onNews"](address, size),
});
