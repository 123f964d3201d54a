# Ways to use Ruby's threads, faulty and healthy. Usage: ruby shapes.rb SHAPE WORKERS
require "monitor"

WORKERS = Integer(ARGV[1])
HOLD_S = 1.5 # how long a healthy shape lasts
SILENT = IO.popen("cat", "r+") # answers only what it is asked, which is nothing

def start_pool
  jobs = Queue.new
  WORKERS.times do
    Thread.new do
      while (job = jobs.pop)
        job.call
      end
    end
  end
  jobs
end

# As servers do it: a list, with a lock and a condition.
class ListPool
  def initialize
    @jobs, @lock, @has_jobs = [], Mutex.new, ConditionVariable.new
    WORKERS.times { Thread.new { loop { run_one } } }
  end

  def <<(job) = @lock.synchronize { @jobs << job and @has_jobs.signal }

  def run_one
    job = @lock.synchronize do
      @has_jobs.wait(@lock) while @jobs.empty?
      @jobs.shift
    end
    job.call
  end
end

# Each worker is handed one job at a time, and the rest wait with the dispatcher.
class Dispatcher
  class Worker
    def initialize(dispatcher)
      @inbox = Queue.new
      Thread.new do
        loop do
          @inbox.pop.call
          dispatcher.offer(self)
        end
      end
    end

    def <<(job) = @inbox << job
  end

  def initialize
    @jobs, @lock = [], Mutex.new
    @workers = Array.new(WORKERS) { Worker.new(self) }
    @free = @workers.dup
  end

  def <<(job) = @lock.synchronize { (@free.pop || @jobs) << job }
  def offer(worker) = @lock.synchronize { @jobs.empty? ? @free << worker : worker << @jobs.shift }
end

def flood(pool, &job)
  (WORKERS + 5).times { pool << job }
  pool
end

def call_backend
  SILENT.read(1) # the silent backend
end

def lock_both(first, second, gate)
  first.synchronize do
    gate << true
    sleep 0.01 until gate.size >= 2
    second.synchronize {} # the second lock
  end
end

def with_connection(connections)
  connection = connections.pop
  yield
ensure
  connections << connection
end

def feed(pool, pause_s)
  finish = Time.now + HOLD_S
  while Time.now < finish
    pool << -> { sleep 0.02 }
    sleep pause_s
  end
end

case ARGV[0]
when "silent-backend"
  flood(start_pool) { call_backend }
when "list-of-jobs"
  flood(ListPool.new) { call_backend }
when "dispatcher"
  flood(Dispatcher.new) { call_backend }
when "lender"
  require_relative "vendor/lender"
  lender = Lender.new
  flood(start_pool) { lender.lend { call_backend } }
when "crossed-locks"
  locks, gate, pool = [Mutex.new, Monitor.new], Queue.new, start_pool
  [locks, locks.reverse].each { |pair| pool << -> { lock_both(*pair, gate) } }
  flood(pool) {}
when "one-connection"
  connections = Queue.new << :only
  flood(start_pool) { with_connection(connections) { call_backend } }
when "idle"
  start_pool
  ListPool.new
  Dispatcher.new
  exit if sleep HOLD_S
when "steady"
  exit unless feed(start_pool, 0.01)
when "draining"
  pool, done = start_pool, Queue.new
  (15 * WORKERS).times { pool << -> { done << sleep(HOLD_S / 15) } }
  exit if (15 * WORKERS).times { done.pop }
when "one-free"
  pool = start_pool
  (WORKERS - 1).times { pool << -> { call_backend } }
  exit unless feed(pool, 0.05)
when "producers"
  # They only refer to a queue that is not empty, or borrow from it.
  start_pool
  results, connections = Queue.new, Queue.new
  (2 * WORKERS).times { connections << :spare }
  WORKERS.times do
    Thread.new { loop { results << :result and call_backend } }
    Thread.new do
      loop do
        connection = connections.pop
        call_backend
        connections << connection
      end
    end
  end
  exit if sleep HOLD_S
end
puts "ready"
$stdout.flush
sleep
