#include "symbolize/display_name.h"

#include "util/text/demangle.h"
#include "util/text/text.h"

char *display_name_format_function(const char *linkage_name)
{
    const char *stub_suffix = strchrnul(linkage_name, '@');
    AUTO_FREE char *mangled = xstrndup(linkage_name, stub_suffix - linkage_name);
    AUTO_FREE char *demangled = demangle_name(mangled);
    AUTO_FREE char *name = concat(demangled, stub_suffix, NULL);
    return text_make_printable(*name ? name : "[unnamed]");
}

char *display_name_format_unknown(const struct recording *recording, uint32_t binary)
{
    const char *name = recording_get_binary_name(recording, binary);
    AUTO_FREE char *bracketed = *name == '[' ? xstrdup(name) : string_format("[%s]", *name ? name : "unknown");
    return text_make_printable(bracketed);
}
