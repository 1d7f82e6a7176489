# Run as a script at build time: writes OUTPUT, which defines what src/engine/file/build_identity.h
# declares, from RELEASE and the content of the files that are listed in the file LIST.
file(STRINGS ${LIST} sources ENCODING UTF-8)
set(hashes "")
foreach(source ${sources})
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 16 hash)
file(WRITE ${OUTPUT} "#include \"engine/file/build_identity.h\"
const char* const ferrule::engine::kRelease = \"${RELEASE}\";
const char* const ferrule::engine::kSourceHash = \"${hash}\";
")
