# Writes OUTPUT, a C++ file whose function `tl::embedded::NAME()` returns the text files in FOLDER.
file(GLOB files RELATIVE ${FOLDER} ${FOLDER}/*)
set(entries "")
foreach(name IN LISTS files)
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "      {\"${name}\", R\"tl_embedded(${text})tl_embedded\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"support/embedded.h\"

namespace tl::embedded {
std::span<const File> ${NAME}() {
  static constexpr File kFiles[] = {
${entries}  };
  return kFiles;
}
}  // namespace tl::embedded
")
