// lld has no C interface.

#include "lld/Common/Driver.h"

LLD_HAS_DRIVER(elf)

extern "C" lld::Result
polyaccRunLld(const char *const *arguments, size_t count, void *listener,
              void (*tell)(void *listener, const char *text, size_t size)) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  lld::Result result = lld::lldMain({arguments, count}, stream, stream,
                                    {{lld::Gnu, &lld::elf::link}});
  tell(listener, text.data(), text.size());
  return result;
}
