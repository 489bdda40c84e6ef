#include "tools/keywayctl/cli/command_line.h"

#include <CLI/CLI.hpp>

#include "common/base/text.h"
#include "common/config/units.h"
#include "tools/keywayctl/cli/commands.h"

namespace keyway {
namespace {

constexpr const char* kFooter = R"(Examples:
  keywayctl --shards 10.0.0.1:6379 status
  keywayctl -c keyway.yaml add 10.0.0.4:6379 --dry-run
  keywayctl -c keyway.yaml scale 5 --yes --max-rate 50MB
  keywayctl --cluster 10.0.0.1:6379 move 0-999 --to 10.0.0.2:6379

Run `keywayctl COMMAND --help` for a command's own options.
Exit status: 0 done, 1 failed, 2 wrong usage or config.)";

constexpr const char* kLooking = "Commands that look";
constexpr const char* kMoving = "Commands that move slots";
constexpr const char* kOther = "Other commands";

// Lets servers be listed as in --shards. A URL with a login stays whole, to be refused unseen.
void SplitLists(std::vector<std::string>& words) {
  for (const std::string& word : std::exchange(words, {})) {
    const bool has_login = word.find('@') != std::string::npos;
    for (const std::string_view item : Split(word, has_login ? '\0' : ',')) {
      words.emplace_back(item);
    }
  }
}

class Parser {
 public:
  explicit Parser(Arguments& arguments) : arguments_(arguments) {
    app_.footer(kFooter);
    app_.set_version_flag("--version", "keywayctl " KEYWAY_VERSION);
    app_.require_subcommand(0, 1)->fallthrough();
    app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
    AddBackendFlags(app_, arguments.config);
    app_.add_flag("-y,--yes", arguments.yes, "Do not ask before changing anything");
    app_.add_flag("-n,--dry-run", arguments.dry_run, "Show the plan, check it, and stop");
    app_.add_flag("--json", arguments.json, "Print one JSON object, for scripts");
    AddMoveFlags();
    AddReports();
    AddResharding();
    AddUpkeep();
  }

  void Parse(int count, const char* const* words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return;
    } catch (const CLI::ExtrasError&) {
      throw UsageError("unexpected '" + WithoutLogin(app_.remaining(true).at(0)) + "'" + kHint);
    } catch (const CLI::ParseError& error) {
      throw UsageError(error.what() + std::string(kHint));
    }
    SplitLists(arguments_.servers);
    SplitLists(arguments_.replicas);
    if (arguments_.command == nullptr) throw UsageError("no command given" + std::string(kHint));
  }

 private:
  static constexpr const char* kHint = "; see keywayctl --help";

  // A misplaced word may be a URL with a password, or a misspelt flag with one as its value.
  static std::string WithoutLogin(std::string_view word) {
    const size_t at = word.rfind('@');
    if (word.starts_with('-')) return Printable(word.substr(0, word.find('=')));
    return at == std::string_view::npos ? Printable(word) : "..." + Printable(word.substr(at));
  }

  CLI::App& Command(CLI::App& parent, const char* group, const char* name,
                    Task<> (*command)(AdminSession&), const char* help) {
    CLI::App* app = parent.add_subcommand(name, help)->group(group)->footer("");
    return *app->callback([this, command] { arguments_.command = command; });
  }

  void AddDuration(const std::string& name, Milliseconds& value, const std::string& help) {
    const auto read = [name, &value](const std::string& text) {
      value = ParseDuration(text).value_or(Milliseconds(0));
      if (value.count() == 0) throw UsageError(name + ": expected a time such as 50ms or 2s");
    };
    app_.add_option_function<std::string>(name, read, help + " (" + SpellDuration(value) + ")")
        ->type_name("TIME");
  }

  void AddMoveFlags() {
    MoveOptions& move = arguments_.move;
    const auto read_rate = [&move](const std::string& text) {
      const auto rate = ParseSize(text.ends_with("/s") ? text.substr(0, text.size() - 2) : text);
      if (!rate) throw UsageError("--max-rate: expected bytes a second, such as 50MB");
      move.max_bytes_per_second = *rate;
    };
    app_.option_defaults()->group("Options for moves");
    app_.add_option_function<std::string>("--max-rate", read_rate,
                                          "Bytes to copy a second, at most")
        ->type_name("SIZE");
    AddDuration("--max-hold", move.max_hold, "The longest that commands may be held");
    AddDuration("--grace", move.grace, "How long to wait for a proxy before cutting it off");
    app_.add_flag("--allow-low-memory", move.allow_low_memory,
                  "Let a target keep under 25% of its maxmemory free");
    app_.add_flag("--allow-direct-clients", move.allow_direct_clients,
                  "Go on although clients bypass the proxies");
    app_.add_flag("--allow-big-keys", move.allow_big_keys,
                  "Let MIGRATE stall a cluster node with a big key");
    app_.add_flag("--take-over", arguments_.take_over, "Shut out another admin who is at work");
    app_.option_defaults()->group("Options");
  }

  void AddReports() {
    Command(app_, kLooking, "status", command::Status,
            "Shards, slots, keys, memory, proxies and the open plan");
    CLI::App& locate = Command(app_, kLooking, "locate", command::Locate, "A key's slot and shard");
    locate.add_option("KEY", arguments_.subject, "The key")->required();
    AddDatabase(locate, "Its database, for pins (0)");
    Command(app_, kLooking, "check", command::Check,
            "Verify that every slot has one owner, and every key is on it");
    Command(app_, kLooking, "history", command::History, "Recent changes of the map, and by whom");
    CLI::App& hot = Command(app_, kLooking, "hot", command::Hot,
                            "A proxy's hot keys, hot slots and big replies");
    AddConfigFlag(hot, arguments_.config, "admin", "ADDR", "The proxy's admin port");
  }

  void AddResharding() {
    CLI::App& add =
        Command(app_, kMoving, "add", command::Add, "Take servers in, then even out the slots");
    add.add_option("ADDR", arguments_.servers, "Empty servers")->required();
    add.add_option("--replica", arguments_.replicas, "Cluster only: a replica for each in turn")
        ->type_name("ADDR")
        ->allow_extra_args(false);
    Command(app_, kMoving, "remove", command::Remove, "Drain shards, then let them go")
        .add_option("ADDR", arguments_.servers, "Shards, by address or id")
        ->required();
    Command(app_, kMoving, "scale", command::Scale,
            "Add or give back spares until there are N shards")
        .add_option("N", arguments_.shard_count, "How many shards")
        ->required()
        ->check(CLI::Range(1, int{kMaxShards}));
    CLI::App& move = Command(app_, kMoving, "move", command::Move, "Move slots to a shard");
    move.add_option("SLOTS", arguments_.subject, "Such as 0-999, or 5,100-199")->required();
    move.add_option("--to", arguments_.target, "The shard")->type_name("ADDR")->required();
    CLI::App& rebalance = Command(app_, kMoving, "rebalance", command::Rebalance,
                                  "Even out by slot count, weight or memory");
    rebalance.add_option("--by", arguments_.measure, "What to even out (count)")
        ->transform(CLI::IsMember({"count", "weight", "memory"}, CLI::ignore_case));
    rebalance
        .add_option("--weight", arguments_.weights, "A shard's weight (1, or what it last was)")
        ->type_name("ADDR=N");
    Command(app_, kMoving, "resume", command::Resume, "Finish an interrupted plan");
    Command(app_, kMoving, "abort", command::Abort, "Give up an interrupted plan");
  }

  void AddUpkeep() {
    Command(app_, kOther, "adopt", command::Adopt,
            "First import: put keys that another scheme placed onto their owners");
    CLI::App& replace = Command(app_, kOther, "replace", command::Replace,
                                "Give a lost or moved shard's slots to another server");
    replace.add_option("OLD", arguments_.subject, "The shard")->required();
    replace.add_option("NEW", arguments_.target, "The server; no key is copied to it")->required();
    Command(app_, kOther, "failover", command::Failover,
            "Ask Sentinel or the cluster for a failover")
        .add_option("SHARD", arguments_.subject, "By address or id")
        ->required();

    CLI::App& pin = Command(app_, kOther, "pin", command::AddPin,
                            "Keep a key prefix or a database in one slot");
    pin.add_option("--slot", arguments_.slot, "The slot (by default, a hash of what is pinned)")
        ->check(CLI::Range(0, kSlotCount - 1));
    for (CLI::App* app :
         {&pin, &Command(app_, kOther, "unpin", command::RemovePin, "Lift a pin")}) {
      app->add_option("PREFIX,--prefix", arguments_.subject, "Keys that start with this");
      AddDatabase(*app, "A whole database, instead of a prefix");
    }

    CLI::App& map = *app_.add_subcommand("map", "Back the stored map up, or restore it");
    map.group(kOther)->footer("")->require_subcommand(1);
    Command(map, "Commands", "export", command::ExportMap, "Print the map")
        .add_option("FILE", arguments_.subject, "Write it here instead");
    Command(map, "Commands", "import", command::ImportMap, "Restore an exported map")
        .add_option("FILE", arguments_.subject, "By default, standard input");
  }

  void AddDatabase(CLI::App& app, const char* help) {
    app.add_option("--db,--database", arguments_.database, help)->check(CLI::Range(0, INT32_MAX));
  }

  Arguments& arguments_;
  CLI::App app_{"Looks at Keyway's shards, and moves slots between them online.", "keywayctl"};
};

}  // namespace

void ParseCommandLine(int count, const char* const* words, Arguments& arguments) {
  Parser(arguments).Parse(count, words);
}

}  // namespace keyway
