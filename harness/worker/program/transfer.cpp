// Files, for a driver on another machine.

#include <dirent.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "harness/worker/program/adapter.h"

namespace quantgate::adapter {
namespace {

void require_file(bool done, const std::string& path) {
    if (!done) {
        std::perror(path.c_str());
        std::_Exit(kOwnFailure);
    }
}

}  // namespace

Done serve(const AppendToFile& request) {
    std::FILE* file = std::fopen(request.path.c_str(), "ab");
    const std::string_view bytes = request.bytes;
    require_file(
        file != nullptr && std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() &&
            std::fflush(file) == 0 &&
            ftruncate(fileno(file), ftello(file) + static_cast<off_t>(request.zeros)) == 0 &&
            std::fclose(file) == 0,
        request.path);
    return {};
}

std::string serve(const ReadFromFile& request) {
    std::FILE* file = std::fopen(request.path.c_str(), "rb");
    require_file(file != nullptr && fseeko(file, static_cast<off_t>(request.offset), SEEK_SET) == 0,
                 request.path);
    std::string bytes(request.most, 0);
    bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file));
    require_file(std::ferror(file) == 0 && std::fclose(file) == 0, request.path);
    return bytes;
}

std::vector<std::string> serve(const ListFolder& request) {
    DIR* folder = opendir(request.path.c_str());
    require_file(folder != nullptr, request.path);
    std::vector<std::string> names;
    while (const dirent* entry = readdir(folder)) {
        names.emplace_back(entry->d_name);
    }
    closedir(folder);
    return names;
}

Done serve(const RemoveFile& request) {
    std::remove(request.path.c_str());
    return {};
}

}  // namespace quantgate::adapter
