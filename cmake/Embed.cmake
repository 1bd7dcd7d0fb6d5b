# Run by tilesweep_embed: writes FILES into the C++ source OUTPUT.
set(entries "")
foreach(path IN LISTS FILES)
  file(RELATIVE_PATH name ${FOLDER} ${path})
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"support/embedded.h\"
namespace tilesweep {
std::span<const EmbeddedFile> ${FUNCTION}() {
static const EmbeddedFile files[] = {
${entries}};
return files;
}
}
")
