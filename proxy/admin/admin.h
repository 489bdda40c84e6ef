#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "proxy/admin/http.h"
#include "proxy/admin/report.h"

namespace keyway {

// The admin port: probes, metrics and the dashboard. It lives on the main loop.
class Admin {
 public:
  using TakeSnapshot = std::function<Task<Snapshot>()>;

  Admin(const Process& process, std::shared_ptr<const Config> config, TakeSnapshot take_snapshot);

  void Serve(int socket) { http_.Serve(socket); }
  void Adopt(std::shared_ptr<const Topology> topology);
  void Reconfigure(std::shared_ptr<const Config> config);
  void NoteReload(bool succeeded) { reload_failed_ = !succeeded; }
  void FailReadiness() { stopping_ = true; }

 private:
  Task<HttpResponse> Answer(HttpRequest request);
  std::optional<HttpResponse> Refusal(const HttpRequest& request) const;
  HttpResponse Readiness(bool with_details) const;
  std::string WhyNotReady() const;
  Task<> KeepHistory();

  const Process& process_;
  std::shared_ptr<const Config> config_;
  std::shared_ptr<const Topology> topology_ = std::make_shared<Topology>();
  TakeSnapshot take_snapshot_;
  bool reload_failed_ = false;
  bool stopping_ = false;
  ShardMonitor monitor_;
  History history_;
  HttpServer http_;
  Task<> historian_ = KeepHistory();
};

}  // namespace keyway
