#pragma once

// A worker on another machine, behind ssh.

#include <list>

#include "harness/binaries/build.h"
#include "harness/worker/connection.h"

namespace quantgate {

bool is_remote(const std::vector<std::string>& runner);

/// A temporary folder there, with the worker and the build's libraries. A shell on that machine
/// removes it when this object, this process or the connection ends.
class RemoteFolder {
  public:
    RemoteFolder(std::vector<std::string> runner, const Build& build, const fs::path& worker);

    [[nodiscard]] const std::string& path() const { return path_; }

    /// Where the worker or one of the libraries lies there.
    [[nodiscard]] std::string place_of(const fs::path& file) const;

    /// Starts the worker, with these NAME=VALUE entries in its environment.
    [[nodiscard]] Launch launch(const std::vector<std::string>& settings) const;

  private:
    [[nodiscard]] Launch shell(const std::string& script) const;
    void upload(const fs::path& file) const;

    std::vector<std::string> runner_;
    fs::path worker_;
    Child keeper_;
    std::string path_;
};

/// Makes requests that name this machine's files of a worker that does not see them.
class RemoteFiles {
  public:
    RemoteFiles(Connection& connection, const RemoteFolder& folder)
        : connection_(connection), folder_(folder.path()) {}

    using Listener = Connection::Listener;

    template <typename Request> auto call(const Request& request, const Listener& listener) {
        return connection_.call(request, listener);
    }
    bool call(protocol::QuantizeModel request, const Listener& listener);
    protocol::DryRun::Reply call(protocol::DryRun request, const Listener& listener);
    protocol::ListTensors::Reply call(protocol::ListTensors request, const Listener& listener);
    Tokenized call(protocol::Tokenize request, const Listener& listener);
    protocol::Done call(protocol::LoadModel request, const Listener& listener);
    protocol::Done call(protocol::SetAdapter request, const Listener& listener);

  private:
    struct Sent {
        std::string stamps;
        std::vector<std::string> places;  ///< Of its parts.
    };

    /// Returns where the first part lies there.
    std::string send_model(const fs::path& model, bool with_weights = true);
    void fetch(const std::string& place, const fs::path& file);

    Connection& connection_;
    std::string folder_;
    std::list<Sent> sent_;  ///< The last used comes first.
};

}  // namespace quantgate
