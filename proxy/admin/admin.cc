#include "proxy/admin/admin.h"

#include <algorithm>

#include "common/base/text.h"
#include "common/config/load.h"
#include "proxy/admin/dashboard.h"

namespace keyway {
namespace {

struct View {
  std::string_view path;
  const char* type;
  std::string (*render)(const Report&);
};

constexpr std::array kViews = {
    View{"/metrics", "text/plain; version=0.0.4", RenderMetrics},
    View{"/api/status", "application/json", RenderStatus},
    View{"/api/hot", "application/json", RenderHot},
};

}  // namespace

Admin::Admin(const Process& process, std::shared_ptr<const Config> config,
             TakeSnapshot take_snapshot)
    : process_(process),
      config_(std::move(config)),
      take_snapshot_(std::move(take_snapshot)),
      monitor_(*process.main_loop),
      http_(*process.main_loop,
            [this](HttpRequest request) { return Answer(std::move(request)); }) {}

void Admin::Adopt(std::shared_ptr<const Topology> topology) {
  topology_ = std::move(topology);
  monitor_.Follow(*topology_, config_->access);
}

void Admin::Reconfigure(std::shared_ptr<const Config> config) {
  config_ = std::move(config);
  monitor_.Follow(*topology_, config_->access);
}

Task<HttpResponse> Admin::Answer(HttpRequest request) {
  const std::optional<HttpResponse> refusal = Refusal(request);
  if (request.path == "/healthz") co_return HttpResponse{.body = "ok\n"};
  if (request.path == "/readyz") co_return Readiness(!refusal);
  if (refusal) co_return *refusal;
  for (const DashboardFile& file : DashboardFiles()) {
    if (file.path == request.path) co_return HttpResponse{200, std::string(file.text), file.type};
  }
  const auto* view = std::ranges::find(kViews, request.path, &View::path);
  if (view == kViews.end()) co_return HttpResponse{404, "try /, /metrics, /healthz or /readyz\n"};
  const Snapshot snapshot = co_await take_snapshot_();
  const Report report = {process_, *config_, *topology_,    snapshot,
                         monitor_, history_, WhyNotReady(), reload_failed_};
  co_return HttpResponse{200, view->render(report), view->type};
}

std::optional<HttpResponse> Admin::Refusal(const HttpRequest& request) const {
  if (!config_->admin_token.empty()) {
    // Compares digests, so that the time taken says nothing of the token.
    if (Sha1Hex(request.password) == Sha1Hex(config_->admin_token)) return std::nullopt;
    return HttpResponse{401, "give admin_token as a bearer token, or as the password\n"};
  }
  // A web page could point its own name at loopback, and so read key names through a browser.
  if (request.path.starts_with("/api/") && !IsLocal({.host = request.host})) {
    return HttpResponse{403, "use localhost or a loopback address, or set admin_token\n"};
  }
  return std::nullopt;
}

std::string Admin::WhyNotReady() const {
  if (stopping_) return "stopping";
  if (!topology_->not_ready.empty()) return topology_->not_ready;
  return std::ranges::any_of(topology_->shards, &Shard::healthy) ? "" : "no shard answers";
}

// A dead shard leaves the proxy ready: every other proxy would fail the same slots.
HttpResponse Admin::Readiness(bool with_details) const {
  std::string details = WhyNotReady();
  const bool ready = details.empty();
  for (const Shard& shard : topology_->shards) {
    if (ready && !shard.healthy) details += (details.empty() ? "" : ", ") + shard.name + " is down";
  }
  if (details.empty()) return {.body = "ready\n"};
  const std::string state = ready ? "degraded" : "not ready";
  return {ready ? 200 : 503, state + (with_details ? ": " + details : "") + '\n'};
}

Task<> Admin::KeepHistory() {
  for (;;) {
    co_await Sleep(*process_.main_loop, History::kPeriod);
    Snapshot snapshot = co_await take_snapshot_();
    history_.Record(std::move(snapshot), History::Clock::now());
  }
}

}  // namespace keyway
