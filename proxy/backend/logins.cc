#include "proxy/backend/logins.h"

#include <spdlog/spdlog.h>

#include "common/base/text.h"
#include "proxy/backend/questions.h"

namespace keyway {
namespace {

constexpr Milliseconds kReviewPeriod{500};
// A user is remembered for about as long as its links stay open.
constexpr Milliseconds kUnusedUserLifetime{30'000};
constexpr int kMaxPasswordsPerUser = 256;

// Reads the reply to ACL GETUSER.
bool AllowsEverything(const Reply& rules) {
  return rules.Field("commands").text == "+@all" && rules.Field("keys").text == "~*" &&
         rules.Field("channels").text == "&*" &&
         (rules.Field("databases").is_nil() || rules.Field("databases").text == "alldbs");
}

}  // namespace

std::shared_ptr<const User> Logins::Anonymous() {
  const Context& context = router_.context();
  if (!context.config->default_client && context.topology->facts.needs_password) return nullptr;
  const std::shared_ptr<User> user = Find(AnonymousCredentials());
  return user->revoked ? nullptr : user;
}

Credentials Logins::AnonymousCredentials() const {
  return router_.context().config->default_client.value_or(Credentials());
}

Task<std::string> Logins::LogIn(Args arguments, std::shared_ptr<const User>& user) {
  std::string reply = co_await AskAnyShard(router_, LoginLinks(), resp::Encode("AUTH", arguments));
  if (IsError(reply)) co_return reply;
  // Each password has links of its own, and a user that needs none accepts any.
  const Credentials credentials{std::string(arguments.size() == 2 ? arguments[0] : "default"),
                                std::string(arguments.back())};
  const auto first = users_.lower_bound({credentials.user, ""});
  const auto last = users_.lower_bound({credentials.user + '\0', ""});
  if (!users_.contains({credentials.user, credentials.password}) &&
      std::distance(first, last) >= kMaxPasswordsPerUser) {
    co_return "-ERR too many different passwords are in use for this user\r\n";
  }
  const std::shared_ptr<User> found = Find(credentials);
  found->accepted = true;
  found->revoked = false;
  user = found;
  co_return reply;
}

std::shared_ptr<User> Logins::Find(const Credentials& credentials) {
  Entry& entry = users_[{credentials.user, credentials.password}];
  if (!entry.user) {
    entry.user = std::make_shared<User>(User{credentials});
    entry.user->restricted = !IsOwn(*entry.user);
    entry.review = Review(*entry.user);
  }
  return entry.user;
}

Task<std::string> Logins::Denial(std::shared_ptr<const User> user, Args args) {
  const std::string dry_run = resp::Encode("ACL", "DRYRUN", user->name(), args);
  // DRYRUN asks for no password, and answers for a disabled user too.
  if (!user->accepted && user->credentials != Credentials()) {
    const std::string login = co_await AskAnyShard(
        router_, LoginLinks(), resp::Encode("AUTH", user->name(), user->credentials.password));
    if (IsError(login)) co_return login;
  }
  const std::string reply = co_await AskAnyShard(router_, router_.pool().Own(), dry_run);
  if (reply == resp::kOk) co_return "";
  if (IsError(reply)) co_return reply;
  std::string cause = Reply::Decode(reply).text;
  if (cause.starts_with("This user")) cause[0] = 't';  // as Redis 7.0 words the real error
  co_return resp::ErrorReply("NOPERM " + cause);
}

void Logins::Tick() {
  if ((since_review_ += kTick) < kReviewPeriod) return;
  since_review_ = {};
  for (auto& [credentials, entry] : users_) {
    entry.unused_for =
        entry.user.use_count() == 1 ? entry.unused_for + kReviewPeriod : Milliseconds(0);
  }
  // A refused default client is remembered, so that new clients are asked to log in instead.
  std::erase_if(users_, [this](const auto& entry) {
    const std::shared_ptr<User>& user = entry.second.user;
    return entry.second.unused_for > kUnusedUserLifetime &&
           !(user->revoked && user->credentials == AnonymousCredentials());
  });
  for (auto& [credentials, entry] : users_) {
    if (!entry.review.running()) entry.review = Review(*entry.user);
  }
}

// A server lets a connection that has logged in outlive its user's password, and a shared link
// would extend that to new clients. So each user logs in again from time to time, on every shard.
Task<> Logins::Review(User& user) {
  const bool anonymous =
      user.credentials == Credentials() && !router_.context().topology->facts.needs_password;
  if (anonymous) user.revoked = false;
  if (anonymous && IsOwn(user)) co_return;
  const std::string rules = co_await AskAnyShard(router_, router_.pool().Own(),
                                                 resp::Encode("ACL", "GETUSER", user.name()));
  // Whoever is Keyway's own user gains nothing from what Keyway does on their behalf, so shards
  // that hide their ACL commands can still be used with one password for all.
  user.restricted = IsError(rules) ? !IsOwn(user) : !AllowsEverything(Reply::Decode(rules));
  if (!IsError(rules) && std::exchange(user.rules, rules) != rules) on_revoked_();
  if (anonymous) co_return;
  const Survey survey = co_await AskEveryShard(
      router_, LoginLinks(), resp::Encode("AUTH", user.name(), user.credentials.password),
      Touches::kNoKeys);
  bool refused = false;
  bool accepted = false;
  for (const ShardReply& answer : survey.replies) {
    accepted |= !IsError(answer.reply);
    if (!answer.reply.starts_with("-WRONGPASS")) continue;
    refused = true;
    router_.pool().Retire(user.credentials, answer.shard);
  }
  if (!accepted && !refused) co_return;
  user.accepted = accepted;
  if (std::exchange(user.revoked, !accepted) || accepted) co_return;
  spdlog::warn("The shards no longer let user '{}' log in. Closing its clients.",
               Printable(user.name()));
  on_revoked_();
}

bool Logins::IsOwn(const User& user) const {
  return user.name() == User{router_.context().config->access.credentials}.name();
}

std::shared_ptr<LinkSet> Logins::LoginLinks() {
  return router_.pool().Own(0, Protocol::kResp2, Profile::Purpose::kLogins);
}

}  // namespace keyway
