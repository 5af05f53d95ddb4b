#include "harness/source/borrowing.h"

#include <regex>

#include <fmt/format.h>

#include "base/command.h"
#include "base/text.h"

namespace quantgate {
namespace {

/// The tree's ccache runs this in front of the compiler. It asks the user's ccache, which is only
/// read, and which runs it in front of the preprocessor. There it gives the text the paths of the
/// checkout and its folder `build`, so the key is the user's exactly if the code is. The list of
/// headers that comes with a hit names the checkout, and is replaced by the preprocessor's.
constexpr const char* kScript = R"(
for word; do [ "$last" != -o ] || out=$word; last=$word; done
if [ -n "$borrowed" ]; then
    paths="s|$tree/source/|$checkout/|g; s|$tree/binary/|$checkout/build/|g"
    "$@" -MD -MT "$borrowed" -MF "$borrowed.own" | sed "$paths"
    [ -z "$out" ] || sed -i "$paths" "$out"
    exit
fi
case $last in *.c | *.cpp | *.cxx) ;; *) exec "$@" ;; esac  # nvcc has other options
[ -e "$tree/borrows" ] && env -u CCACHE_DISABLE -u CCACHE_MAXSIZE -u LC_ALL ${locale:+"LC_ALL=$locale"} \
    borrowed="$out" CCACHE_DIR="$lender" CCACHE_READONLY=1 CCACHE_NOSTATS=1 CCACHE_PREFIX=false \
    CCACHE_PREFIX_CPP="$0" CCACHE_TEMPDIR="$tree/ccache/tmp" ccache "$@" 2>/dev/null &&
    mv "$out.own" "$out.d" && exit
exec "$@" "-fmacro-prefix-map=$tree/source=$checkout"
)";

}  // namespace

void start_borrowing(const fs::path& folder, const fs::path& checkout) {
    // ccache splits a prefix at spaces, and sed has its own special characters.
    const bool plain =
        std::regex_match((folder / checkout.relative_path()).string(), std::regex(R"([\w./+-]+)"));
    if (!plain || !fs::exists(checkout / "build/CMakeCache.txt") ||
        fs::exists(folder / "compile")) {
        return;
    }
    const CommandResult lender = run_program({"ccache", "--get-config", "cache_dir"});
    if (const std::string place(trim(lender.output)); lender.status == 0 && fs::exists(place)) {
        const char* locale = std::getenv("LC_ALL");  // it is part of the keys
        write_file(folder / "borrows", "");
        write_file(folder / "compile",
                   fmt::format("#!/bin/sh\ntree={} checkout={} lender={} locale={} last= out={}",
                               folder.string(), checkout.string(), shell_word(place),
                               shell_word(locale != nullptr ? locale : ""), kScript));
        fs::permissions(folder / "compile", fs::perms::owner_exec, fs::perm_options::add);
    }
}

void stop_borrowing(const fs::path& folder) {
    fs::remove(folder / "borrows");
}

std::vector<std::string> borrowing_variables(const fs::path& folder) {
    return fs::exists(folder / "compile")
               ? std::vector<std::string>{"borrowed=",
                                          "CCACHE_PREFIX=" + (folder / "compile").string()}
               : std::vector<std::string>();
}

}  // namespace quantgate
