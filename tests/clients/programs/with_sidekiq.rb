# frozen_string_literal: true

# Checked rounds of Sidekiq jobs, on REDIS_URL. Usage: with_sidekiq.rb ROUNDS
# The sidekiq command loads this file too, for the job's class.

require 'sidekiq'

# Reports that it ran.
class Report
  include Sidekiq::Worker

  def perform(name)
    Sidekiq.redis { |db| db.rpush('reports', name) }
  end
end

unless Sidekiq.server?
  $stdout.sync = true
  Integer(ARGV[0]).times do |round|
    names = Array.new(10) { |index| "#{round}:#{index}" }
    names.each { |name| Report.perform_async(name) }
    reports = names.map { Sidekiq.redis { |db| db.blpop('reports', timeout: 60) }&.last }
    raise "expected #{names}, got #{reports}" unless reports.tally == names.tally

    puts "round #{round}"
  end
end
