#include "harness/worker/remote.h"

#include <algorithm>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "harness/binaries/binary.h"
#include "model/gguf.h"

namespace quantgate {
namespace {

/// Seconds for logging in, and for each piece of a library.
constexpr unsigned kRemotePatience = 120;

constexpr size_t kPiece = 4 * kMiB;

/// A source, its quantized file and a reference.
constexpr size_t kKeptModels = 3;

constexpr const char* kKeeper = R"sh(trap '' HUP PIPE
folder=$(mktemp -d "${TMPDIR:-/tmp}/quantgate-XXXXXXXX") || exit
echo "quantgate's folder is $folder"; cat >/dev/null; rm -rf "$folder")sh";

}  // namespace

bool is_remote(const std::vector<std::string>& runner) {
    return std::ranges::any_of(runner, [](const fs::path& word) { return word.stem() == "ssh"; });
}

RemoteFolder::RemoteFolder(std::vector<std::string> runner, const Build& build,
                           const fs::path& worker)
    : runner_(std::move(runner)),
      worker_(worker),
      keeper_(shell(replace_all(kKeeper, "\n", "; "))) {
    path_ = keeper_.await_line("quantgate's folder is ", kRemotePatience).value_or("");
    if (path_.empty()) {
        const protocol::Ending ending = keeper_.stop();
        throw Error("the runner made no folder on the other machine: {}{}",
                    ending.timed_out ? "no answer" : describe(ending), keeper_.last_words());
    }
    upload(worker);
    for (const fs::path& library : build.is_static() ? std::vector<fs::path>() : build.libraries) {
        upload(library);
    }
}

/// ssh has a shell read its arguments again.
Launch RemoteFolder::shell(const std::string& script) const {
    std::vector<std::string> words = runner_;
    words.insert(words.end(), {"sh", "-c", shell_word(script)});
    return {words, entries_of(own_environment())};
}

std::string RemoteFolder::place_of(const fs::path& file) const {
    return path_ + "/" + file.filename().string();
}

void RemoteFolder::upload(const fs::path& file) const {
    std::string script = fmt::format("cat >{0} && chmod +x {0}", shell_word(place_of(file)));
    if (const std::string soname = open_binary(file)->soname();
        !soname.empty() && soname != file.filename()) {
        script +=
            fmt::format(" && ln {} {}", shell_word(place_of(file)), shell_word(place_of(soname)));
    }
    Child copier(shell(script));
    const MappedFile content(file);
    copier.write(content.bytes().data(), content.bytes().size(), kRemotePatience);
    if (const protocol::Ending ending = copier.stop(kRemotePatience);
        ending.exit_status != 0 || ending.signal != 0) {
        throw Error("cannot copy {} to the other machine: {}{}", file.filename().string(),
                    describe(ending), copier.last_words());
    }
}

Launch RemoteFolder::launch(const std::vector<std::string>& settings) const {
    std::string script = "env LD_LIBRARY_PATH=" + shell_word(path_);
    for (const std::string& setting : settings) {
        script += " " + shell_word(setting);
    }
    // The shell stays, to turn a signal into an exit status, which ssh passes on.
    return shell(fmt::format("{} {}; exit $?", script, shell_word(place_of(worker_))));
}

std::string RemoteFiles::send_model(const fs::path& model, bool with_weights) {
    const Gguf file(model);
    const std::vector<fs::path>& parts = file.paths();
    std::string stamps = with_weights ? "" : "hollow";
    for (const fs::path& part : parts) {
        stamps += part.string() + stamp_of(part);
    }
    if (const auto known = std::ranges::find(sent_, stamps, &Sent::stamps); known != sent_.end()) {
        sent_.splice(sent_.begin(), sent_, known);
        return known->places.front();
    }
    for (; sent_.size() >= kKeptModels; sent_.pop_back()) {
        for (const std::string& place : sent_.back().places) {
            connection_.call(protocol::RemoveFile{place});
        }
    }
    Sent sent{stamps};
    const std::string prefix = fmt::format("{}/{}-", folder_, random_name());
    for (const fs::path& part : parts) {
        const size_t zeros = with_weights ? 0 : file.data_size(sent.places.size());
        const std::string& place = sent.places.emplace_back(prefix + part.filename().string());
        const MappedFile content(part);
        const std::string_view bytes = content.bytes().substr(0, content.bytes().size() - zeros);
        for (size_t at = 0; at < bytes.size(); at += kPiece) {
            connection_.call(protocol::AppendToFile{place, bytes.substr(at, kPiece),
                                                    at + kPiece < bytes.size() ? 0 : zeros});
        }
    }
    return sent_.emplace_front(std::move(sent)).places.front();
}

void RemoteFiles::fetch(const std::string& place, const fs::path& file) {
    std::ofstream out(file, std::ios::binary);
    for (uint64_t at = 0, size = kPiece; size == kPiece; at += size) {
        const std::string piece = connection_.call(protocol::ReadFromFile{place, at, kPiece});
        size = piece.size();
        if (!(out << piece << std::flush)) {
            throw Error("cannot write {}; is the disk full?", file.string());
        }
    }
    connection_.call(protocol::RemoveFile{place});
}

bool RemoteFiles::call(protocol::QuantizeModel request, const Listener& listener) {
    const fs::path target = request.target;
    const std::string prefix = random_name() + "-";
    request.source = send_model(request.source);
    request.source_parts = sent_.front().places;
    // What cannot be written here must not be written there.
    request.target =
        fmt::format("{}/{}{}{}", folder_, fs::exists(target.parent_path()) ? "" : "absent/", prefix,
                    target.filename().string());
    const bool taken = connection_.call(request, listener);
    // A split model has several files, and a refusal may leave one behind.
    for (const std::string& name : connection_.call(protocol::ListFolder{folder_})) {
        if (name.starts_with(prefix)) {
            fetch(folder_ + "/" + name, target.parent_path() / name.substr(prefix.size()));
        }
    }
    return taken;
}

protocol::DryRun::Reply RemoteFiles::call(protocol::DryRun request, const Listener& listener) {
    request.recipe.source = send_model(request.recipe.source, false);
    return connection_.call(request, listener);
}

protocol::ListTensors::Reply RemoteFiles::call(protocol::ListTensors request,
                                               const Listener& listener) {
    request.metadata = send_model(request.metadata);
    return connection_.call(request, listener);
}

Tokenized RemoteFiles::call(protocol::Tokenize request, const Listener& listener) {
    request.model = request.model.empty() ? "" : send_model(request.model);
    return connection_.call(request, listener);
}

protocol::Done RemoteFiles::call(protocol::LoadModel request, const Listener& listener) {
    request.model = send_model(request.model);
    return connection_.call(request, listener);
}

protocol::Done RemoteFiles::call(protocol::SetAdapter request, const Listener& listener) {
    request.path = request.path.empty() ? "" : send_model(request.path);
    return connection_.call(request, listener);
}

}  // namespace quantgate
