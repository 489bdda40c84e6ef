#include "common/log/log.h"

#include <fmt/chrono.h>
#include <spdlog/sinks/sink.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <nlohmann/json.hpp>

#include "common/log/rate_limit.h"

namespace keyway {
namespace {

using Clock = spdlog::log_clock;

constexpr std::chrono::seconds kRatePeriod{10};
constexpr std::chrono::seconds kLastWriteWait{1};
constexpr size_t kMaxMessageBytes = 2000;

struct Line {
  Clock::time_point time;
  spdlog::level::level_enum level;
  std::string message;
};

std::string Format(Line line, LogFormat format) {
  const auto millis = std::chrono::duration_cast<Milliseconds>(line.time.time_since_epoch());
  const std::string time = fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(Clock::to_time_t(line.time)),
                                       millis.count() % 1000);
  const std::string level = spdlog::level::to_string_view(line.level).data();
  if (format == LogFormat::kJson) {
    const nlohmann::ordered_json object = {
        {"time", time}, {"level", level}, {"message", line.message}};
    return object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
  }
  std::ranges::replace_if(
      line.message, [](unsigned char c) { return c < ' '; }, ' ');
  return fmt::format("{} {:7} {}\n", time, level, line.message);
}

// Not through stdio, whose lock a stuck write would hold when the process wants to exit.
void WriteToStandardError(std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
    if (written < 0 && errno != EINTR) return;
    if (written > 0) text.remove_prefix(written);
  }
}

}  // namespace

// The queue is bounded by the rate limit, since only the writer ends a period.
class Log::Sink final : public spdlog::sinks::sink {
 public:
  void log(const spdlog::details::log_msg& entry) override {
    const std::string_view message(entry.payload.data(),
                                   std::min(entry.payload.size(), kMaxMessageBytes));
    const std::lock_guard lock(mutex_);
    if (!limit_.Allow(message, entry.level >= spdlog::level::warn)) return;
    queue_.push_back({entry.time, entry.level, std::string(message)});
    changed_.notify_all();
  }
  void flush() override {}
  void set_pattern(const std::string&) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter>) override {}

  void WriteUntilClosed() {
    auto period_end = std::chrono::steady_clock::now() + kRatePeriod;
    std::unique_lock lock(mutex_);
    while (!finished_) {
      changed_.wait_until(lock, period_end, [this] { return closed_ || !queue_.empty(); });
      const bool last = closed_;
      if (const auto now = std::chrono::steady_clock::now(); last || now >= period_end) {
        for (std::string& summary : limit_.EndPeriod()) {
          queue_.push_back({Clock::now(), spdlog::level::warn, std::move(summary)});
        }
        period_end = now + kRatePeriod;
      }
      std::vector<Line> lines = std::exchange(queue_, {});
      lock.unlock();
      for (Line& line : lines) WriteToStandardError(Format(std::move(line), format));
      lock.lock();
      finished_ = last;
    }
    changed_.notify_all();
  }

  // Returns whether everything was written.
  bool Close() {
    std::unique_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
    return changed_.wait_for(lock, kLastWriteWait, [this] { return finished_; });
  }

  std::atomic<LogFormat> format = LogFormat::kText;

 private:
  std::mutex mutex_;  // guards all below
  std::condition_variable changed_;
  LogRateLimit limit_;
  std::vector<Line> queue_;
  bool closed_ = false;
  bool finished_ = false;
};

Log::Log() : sink_(std::make_shared<Sink>()), writer_(&Sink::WriteUntilClosed, sink_) {
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("keyway", sink_));
}

Log::~Log() {
  if (sink_->Close()) {
    writer_.join();
  } else {
    writer_.detach();
  }
}

void Log::Configure(const Config& config) {
  namespace level = spdlog::level;
  constexpr std::array kLevels = {level::debug, level::info, level::warn, level::err};
  spdlog::set_level(kLevels.at(static_cast<size_t>(config.log_level)));
  sink_->format = config.log_format;
}

}  // namespace keyway
