// The functions of imports.h, each of which is the member of Module.gpu with the rest of its name.
for (const name of (
  "describe failure make_buffer make_pipeline make_bind_group release write submit finish time"
).split(" ")) {
  addToLibrary({ [`ferrule_gpu_${name}`]: `Module["gpu"]["${name}"]` });
}
