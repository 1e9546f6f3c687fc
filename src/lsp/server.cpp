// Two threads. The reader parses messages into the inbox, so that it can note cancellations and edits
// while an analysis runs. The main thread does all else: it answers messages in order, and when there
// are none it analyses the files whose diagnostics are due, and searches for their kernels' arguments until
// a message comes. A text that a later edit has replaced is not analysed. Indexing has a further thread, as
// have each run of a file under `--execute` and each estimate; they post their results to the inbox.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "lsp/commands.h"
#include "lsp/features.h"
#include "lsp/host.h"
#include "lsp/transport.h"

namespace tl::lsp {
namespace {

/// From JSON-RPC 2.0 and LSP 3.17.
enum ErrorCode : int {
  kParseError = -32700,
  kInvalidRequest = -32600,
  kMethodNotFound = -32601,
  kInvalidParams = -32602,
  kInternalError = -32603,
  kServerNotInitialized = -32002,
  kRequestCancelled = -32800,
  kContentModified = -32801,
};

struct Refusal {
  ErrorCode code;
  std::string message;
};

/// How often the record of runs is looked at while nothing happens.
constexpr std::chrono::milliseconds kIdleInterval(2000);
/// A search or an estimate starts only after such a pause, since the next keystroke would waste it.
constexpr std::chrono::milliseconds kPause(300);

struct Message {
  Json json;
  std::string problem;  ///< Why it could not be read.
  std::shared_ptr<std::atomic<bool>> cancelled = std::make_shared<std::atomic<bool>>(false);
  std::function<void()> task;  ///< In place of all that, from another thread of ours.
};

const Json& member(const Json& json, const char* key) {
  static const Json kAbsent;
  return json.is_object() && json.contains(key) ? json[key] : kAbsent;
}

/// The URI of the document that the message edits, or an empty one.
std::string edited_by(const Json& message) {
  const Json& uri = member(member(member(message, "params"), "textDocument"), "uri");
  return member(message, "method") == "textDocument/didChange" && uri.is_string() ? uri.get<std::string>()
                                                                                  : "";
}

bool is_id(const Json& id) { return id.is_number_integer() || id.is_string(); }

class Inbox {
 public:
  void fill() {
    while (auto frame = read_frame()) {
      Message message{Json::parse(frame->body, nullptr, false), frame->problem};
      if (message.json.is_discarded() && message.problem.empty())
        message.problem = "the message is not valid JSON";
      const Json& method = member(message.json, "method");
      const Json& id =
          member(method == "$/cancelRequest" ? member(message.json, "params") : message.json, "id");
      const std::scoped_lock held(lock_);
      std::erase_if(requests_, [](const auto& entry) { return entry.second.expired(); });
      if (method == "$/cancelRequest") {
        const auto found = is_id(id) ? requests_.find(to_line(id)) : requests_.end();
        if (const auto flag = found == requests_.end() ? nullptr : found->second.lock()) *flag = true;
        continue;
      }
      if (is_id(id) && method.is_string()) requests_[to_line(id)] = message.cancelled;
      if (method == "textDocument/didChange" || method == "shutdown" || method == "exit") interrupted_ = true;
      ++edits_[edited_by(message.json)];
      messages_.push_back(std::move(message));
      arrived_.notify_one();
    }
    const std::scoped_lock held(lock_);
    messages_.push_back({{{"method", "exit"}}});
    arrived_.notify_one();
  }

  void post(std::function<void()> task) {
    const std::scoped_lock held(lock_);
    messages_.push_back({.task = std::move(task)});
    arrived_.notify_one();
  }

  std::optional<Message> take(std::chrono::milliseconds patience) {
    std::unique_lock held(lock_);
    arrived_.wait_for(held, patience, [&] { return !messages_.empty(); });
    if (messages_.empty()) {
      interrupted_ = false;
      return std::nullopt;
    }
    Message message = std::move(messages_.front());
    messages_.pop_front();
    if (const auto count = edits_.find(edited_by(message.json));
        count != edits_.end() && --count->second == 0)
      edits_.erase(count);
    return message;
  }

  /// Whether something that makes background work pointless has come since the inbox was last empty.
  [[nodiscard]] bool interrupted() const { return interrupted_; }
  [[nodiscard]] bool has_messages() {
    const std::scoped_lock held(lock_);
    return !messages_.empty();
  }
  [[nodiscard]] bool has_edit_of(const std::string& uri) {
    const std::scoped_lock held(lock_);
    return !uri.empty() && edits_.contains(uri);
  }

 private:
  std::mutex lock_;
  std::map<std::string, int> edits_;  ///< Those in `messages_`, by document. Under `lock_`.
  std::condition_variable arrived_;
  std::deque<Message> messages_;                                      ///< Under `lock_`.
  std::map<std::string, std::weak_ptr<std::atomic<bool>>> requests_;  ///< Under `lock_`.
  std::atomic<bool> interrupted_ = false;
};

Client client_from(const Json& capabilities) {
  Client client;
  client.refreshes_hints =
      member(member(member(capabilities, "workspace"), "inlayHint"), "refreshSupport") == true;
  const auto about = [&](const char* feature) -> const Json& {
    return member(member(capabilities, "textDocument"), feature);
  };
  const auto has_markdown = [](const Json& formats) {
    return std::any_of(formats.begin(), formats.end(),
                       [](const Json& format) { return format == "markdown"; });
  };
  client.shows_related_places = member(about("publishDiagnostics"), "relatedInformation") == true;
  client.completions_in_markdown =
      has_markdown(member(member(about("completion"), "completionItem"), "documentationFormat"));
  client.signatures_in_markdown =
      has_markdown(member(member(about("signatureHelp"), "signatureInformation"), "documentationFormat"));
  // A client that says nothing of these two features gets their usual forms.
  if (const Json& formats = member(about("hover"), "contentFormat"); formats.is_array())
    client.hovers_in_markdown = has_markdown(formats);
  if (about("codeAction").is_object())
    client.takes_edits_as_actions = member(about("codeAction"), "codeActionLiteralSupport").is_object();
  for (const Json& offered : member(member(capabilities, "general"), "positionEncodings")) {
    if (offered != "utf-8" && offered != "utf-16" && offered != "utf-32") continue;
    client.encoding = offered == "utf-8"    ? Encoding::Utf8
                      : offered == "utf-16" ? Encoding::Utf16
                                            : Encoding::Utf32;
    break;
  }
  return client;
}

class Server {
 public:
  Server(const ide::Settings& settings, Executor executor, std::vector<std::string> estimator, bool verbose,
         Inbox& inbox)
      : workspace_(settings, [this] { inbox_.post([this] { workspace_.outdate_searches(); }); }),
        executor_(std::move(executor)),
        estimates_(
            std::move(estimator), [this](std::function<void()> task) { inbox_.post(std::move(task)); },
            [this] { refresh_hints(); }),
        verbose_(verbose),
        inbox_(inbox) {}

  int run() {
    while (true) {
      auto* due = stage_ == Stage::Running ? workspace_.unpublished() : nullptr;
      const auto build = stage_ == Stage::Running && !due ? unestimated() : nullptr;
      const auto message = inbox_.take(due && !due->second.published ? std::chrono::milliseconds(0)
                                       : due || build                ? kPause
                                                                     : kIdleInterval);
      if (!message && build) {
        estimates_.start(build);
      } else if (!message) {
        due ? publish(due->first, due->second) : workspace_.notice_runs();
      } else if (message->task) {
        message->task();
      } else if (member(message->json, "method") == "exit") {
        runs_.clear();
        estimates_.abandon();
        return stage_ == Stage::ShutDown ? 0 : 1;
      } else {
        handle(*message);
      }
    }
  }

 private:
  enum class Stage : uint8_t { Starting, Running, ShutDown };

  static void send(Json message) {
    message["jsonrpc"] = "2.0";
    write_frame(to_line(message));
  }

  void log(const std::string& line) const {
    if (verbose_) std::fputs(concat("tlsp: ", line, '\n').c_str(), stderr);
  }

  void refresh_hints() {
    if (client_.refreshes_hints && stage_ == Stage::Running)
      send({{"id", ++requests_sent_}, {"method", "workspace/inlayHint/refresh"}});
  }

  [[nodiscard]] std::shared_ptr<const ide::Build> unestimated() const {
    for (const auto& [uri, file] : workspace_.files()) {
      if (auto build = file.analysis ? estimates_.next_in(*file.analysis) : nullptr) return build;
    }
    return nullptr;
  }

  void handle(const Message& message) {
    const Json& id = member(message.json, "id");
    const Json& method = member(message.json, "method");
    const bool is_object = message.json.is_object();
    if (is_object && method.is_null() && (message.json.contains("result") || message.json.contains("error")))
      return;
    const bool is_notification = method.is_string() && !message.json.contains("id");
    const auto started = std::chrono::steady_clock::now();
    Refusal refusal{kInternalError};
    try {
      if (!message.problem.empty()) throw Refusal{kParseError, message.problem};
      if (is_notification) {
        if (stage_ == Stage::Running) notice(method, member(message.json, "params"));
      } else if (method.is_string() && is_id(id)) {
        send({{"id", id}, {"result", answer(method, member(message.json, "params"), *message.cancelled)}});
      } else {
        throw Refusal{kInvalidRequest, "a request needs a method and an id"};
      }
      return log(concat(to_line(method), " took ",
                        (std::chrono::steady_clock::now() - started) / std::chrono::microseconds(1), " us; ",
                        workspace_.projects().memory().lowerings(), " programs lowered so far"));
    } catch (const Refusal& refused) {
      refusal = refused;
    } catch (const ide::Cancelled&) {
      refusal = {kRequestCancelled, "cancelled"};
    } catch (const Json::exception& failure) {
      refusal = {kInvalidParams, failure.what()};
    } catch (const std::exception& failure) {
      refusal = {kInternalError, failure.what()};
    }
    log(refusal.message);
    if (!is_notification)
      send({{"id", is_id(id) ? id : Json()},
            {"error", {{"code", refusal.code}, {"message", refusal.message}}}});
  }

  Json answer(const std::string& method, const Json& params, const std::atomic<bool>& cancelled) {
    if (method == "initialize" && stage_ == Stage::Starting) {
      client_ = client_from(member(params, "capabilities"));
      add_folder(member(params, "rootUri"));
      for (const Json& folder : member(params, "workspaceFolders")) add_folder(member(folder, "uri"));
      stage_ = Stage::Running;
      return {{"capabilities", capabilities(client_)},
              {"serverInfo", {{"name", "tlsp"}, {"version", kServerVersion}}}};
    }
    if (stage_ == Stage::Starting) throw Refusal{kServerNotInitialized, "`initialize` must come first"};
    if (stage_ == Stage::ShutDown) throw Refusal{kInvalidRequest, "the server has been shut down"};
    if (method == "initialize") throw Refusal{kInvalidRequest, "the server is initialised already"};
    if (method == "shutdown") {
      stage_ = Stage::ShutDown;
      return nullptr;
    }
    if (method == "workspace/executeCommand") return run_command(params);
    const Feature feature = find_feature(method);
    if (!feature) throw Refusal{kMethodNotFound, "there is no method " + method};
    if (cancelled) throw ide::Cancelled();
    const std::string uri = params.at("textDocument").at("uri");
    Workspace::File* file = workspace_.find(uri);
    try {
      const auto is_useless = [&] { return cancelled || inbox_.has_edit_of(uri); };
      return file ? feature({workspace_, estimates_, client_, uri, *file, params, is_useless}) : Json();
    } catch (const ide::Cancelled&) {
      if (cancelled) throw;
      throw Refusal{kContentModified, "the file has been edited since"};
    }
  }

  void add_folder(const Json& uri) {
    std::string path = uri.is_string() ? path_of_uri(uri.get<std::string>()) : "";
    if (path.ends_with('/')) path.pop_back();
    if (!path.empty()) workspace_.projects().add_folder(path);
  }

  Json run_command(const Json& params) {
    if (params.at("command").get<std::string>() != kShowInstance)
      throw Refusal{kInvalidParams, "there is no such command"};
    const Json& arguments = params.at("arguments");
    if (Workspace::File* file = workspace_.find(arguments.at(0)))
      workspace_.choose(*file, arguments.at(1), arguments.at(2));
    return nullptr;
  }

  void notice(const std::string& method, const Json& params) {
    if (method == "workspace/didChangeWatchedFiles") {
      workspace_.projects().refresh();
      return workspace_.drop_stale_analyses();
    }
    if (!method.starts_with("textDocument/")) return;
    const Json& item = params.at("textDocument");
    const std::string uri = item.at("uri");
    if (method == "textDocument/didOpen" || method == "textDocument/didChange" ||
        method == "textDocument/didClose" || method == "textDocument/didSave")
      runs_.erase(uri);
    if (method == "textDocument/didChange" || method == "textDocument/didClose") estimates_.abandon();
    if (method == "textDocument/didOpen")
      return workspace_.open(uri, {item.at("text"), client_.encoding}, item.value("version", 0));
    Workspace::File* file = workspace_.find(uri);
    if (!file) return;
    if (method == "textDocument/didSave") {
      workspace_.saved(*file);
      if (!executor_.python.empty()) start_run(uri, *file);
    } else if (method == "textDocument/didClose") {
      workspace_.close(uri);
      send({{"method", "textDocument/publishDiagnostics"},
            {"params", {{"uri", uri}, {"diagnostics", Json::array()}}}});
    } else if (method == "textDocument/didChange") {
      workspace_.edited(*file);
      file->version = item.value("version", file->version);
      for (const Json& change : params.at("contentChanges")) {
        const std::string text = change.at("text");
        if (const Json& range = member(change, "range"); range.is_null()) {
          file->document = {text, client_.encoding};
        } else {
          file->document.replace(to_place(range.at("start")), to_place(range.at("end")), text);
        }
      }
    }
  }

  /// Runs a file that has just been saved, if the sandbox could not follow one of its kernels.
  void start_run(const std::string& uri, Workspace::File& file) {
    const ide::Settings settings = workspace_.settings(file, {});
    ide::Analysis sandboxed = workspace_.analysis_of(file, {});
    if (!settings.ir_spans || std::ranges::none_of(sandboxed.symbols, &ide::Symbol::needs_a_run)) return;
    std::string saved = read_source(file.path).value_or("");
    if (saved.starts_with(kByteOrderMark) && !file.document.text().starts_with(kByteOrderMark))
      saved.erase(0, kByteOrderMark.size());
    if (saved != file.document.text()) return log(uri + " is not run, since the disk has another text");
    Run& run = runs_[uri];
    run.thread = std::jthread([=, this, path = file.path, abandoned = run.abandoned]() mutable {
      auto analysis = std::make_shared<const ide::Analysis>(
          execute(executor_, path, settings, std::move(sandboxed), *abandoned));
      inbox_.post([=, this] {
        if (*abandoned) return;
        workspace_.find(uri)->analysis = analysis;
        workspace_.find(uri)->published = false;
        workspace_.find(uri)->was_executed = true;
      });
    });
  }

  void publish(const std::string& uri, Workspace::File& file) {
    try {
      const auto interrupted = [&] { return inbox_.interrupted(); };
      workspace_.search(file, interrupted, [&] { return !file.published || inbox_.has_messages(); });
      if (file.published) return;
      const Json found = diagnostics({workspace_, estimates_, client_, uri, file, {}, interrupted});
      send({{"method", "textDocument/publishDiagnostics"},
            {"params", {{"uri", uri}, {"version", file.version}, {"diagnostics", found}}}});
      file.published = true;
      refresh_hints();
    } catch (const ide::Cancelled&) {
      log("an edit overtook the analysis of " + uri);
    }
  }

  /// Dropping one ends its process. It is dropped whenever its file is edited, saved or closed.
  struct Run {
    std::shared_ptr<std::atomic<bool>> abandoned = std::make_shared<std::atomic<bool>>(false);
    std::jthread thread;

    ~Run() { *abandoned = true; }
  };
  static constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

  Workspace workspace_;
  const Executor executor_;
  std::map<std::string, Run> runs_;
  Estimates estimates_;
  bool verbose_;
  Inbox& inbox_;
  Client client_;
  Stage stage_ = Stage::Starting;
  int64_t requests_sent_ = 0;
};

}  // namespace

int serve(const ide::Settings& settings, const Executor& executor, const std::vector<std::string>& estimator,
          bool verbose) {
  Inbox inbox;
  std::thread([&] { inbox.fill(); }).detach();
  // The reader may be blocked on input, holding a lock that an orderly exit would wait for.
  std::_Exit(Server(settings, executor, estimator, verbose, inbox).run());
}

}  // namespace tl::lsp
