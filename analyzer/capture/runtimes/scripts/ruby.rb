# Describes the thread that it runs on. See answer.h for the lines, and ruby.c for the arguments.
module ::Poolwatch
  Frame = ::Struct.new(:place, :receiver, :code, :variables)
  OWN_FOLDERS = defined?(::RbConfig) ? ::RbConfig::CONFIG.values_at(*%w[rubylibprefix vendordir sitedir]) : []

  # In a listing of instructions: a variable or an attribute, a call that takes an item from it,
  # and the variable that the item is then given to.
  TAKE = /(?:getlocal\S*\s+(\w+)@|getinstancevariable\s+:@(\w+)|mid:(\w+),\ argc:0,\ FCALL).*\n
          (?:\d+\ put.*\n)?.*mid:(?:pop|shift|deq|accept),.*\n(?:\d+\ dup.*\n)?(?:\d+\ setlocal\S*\s+(\w+)@)?/x

  class << self
    def describe(places, receivers, codes, bindings)
      variables = [nil] * (places.size - bindings.size) + bindings
      frames = places.zip(receivers, codes, variables).map { |parts| Frame.new(*parts) }
      lines = frames.map do |frame|
        place = frame.place
        ["frame", place.label, *(frame.code ? [place.path, place.lineno] : ["", 0]), library?(frame) ? 1 : 0]
      end
      wait = wait_of(frames)
      lines << ["waits", *wait] if wait
      frames.each { |frame| lines << ["holds", id(frame.receiver)] if holds?(frame.receiver) }
      lines << ["holds", id(::Thread.current)]
      lines.concat(loop_of(frames, wait)) unless ::Thread.current == ::Thread.main
      lines.map { |fields| fields.map { |field| field.to_s.b.tr("\t\n\0", " ") }.join("\t") }.join("\n")
    end

    # An object of the host's may have redefined any method, or have none.
    def ask(object, method, *arguments) = ::Kernel.instance_method(method).bind_call(object, *arguments)
    def id(object) = ask(object, :to_s)[/0x\h+(?=>\z)/]
    def monitor?(object) = defined?(::Monitor) && ::Monitor === object
    def holds?(object) = ::Mutex === object ? object.owned? : monitor?(object) && object.mon_owned?
    def core?(frame) = !frame.code || frame.code.path.start_with?("<internal:") || frame.code.path.end_with?("/monitor.rb")

    def library?(frame)
      core?(frame) || frame.code.path.match?(%r{/(gems|vendor)/}) ||
        OWN_FOLDERS.any? { |folder| folder && frame.code.path.start_with?("#{folder}/") }
    end

    # The waits of the core classes are built on each other, so the outermost is the one meant.
    def wait_of(frames)
      calls = frames.take_while { |frame| core?(frame) }
      kind, call = calls.map { |frame| [kind_of(frame, frame.equal?(calls[0])), frame] }.select(&:first).last
      return unless kind
      return [kind] if kind == "sleep"
      owner = frames[calls.size]&.receiver if kind == "condition" && !(::Queue === call.receiver)
      [kind, id(call.receiver), ask(owner || call.receiver, :class)]
    end

    def kind_of(frame, is_innermost)
      object, method = frame.receiver, frame.place.base_label
      if ::Queue === object then %w[push << enq].include?(method) ? "room" : "condition"
      elsif ::Thread === object then "join" if %w[join value].include?(method)
      elsif method == "sleep" then "sleep"
      elsif ::ConditionVariable === object then "condition"
      elsif is_innermost && (::Mutex === object || monitor?(object)) then "lock"
      end
    end

    def loop_of(frames, wait)
      outer = frames.select(&:variables).reverse
      return [] if outer.empty?
      start = outer[0]
      frame, queue, item = outer.lazy.filter_map { |each| queue_of(each) }.first
      # A thread that was started for one connection ends with it, and serves no queue.
      return [] if !frame && values_of(start).any?(::IO)
      owner = ask((frame || start).receiver, :class)
      name = ::Thread.current.name&.sub(/\W*\d+\z/, "") || (frame || start).place.base_label
      is_idle = frame ? takes_work?(frames, wait, frame, queue) : frames.all? { |each| library?(each) }
      task = outer.flat_map { |each| values_of(each, item) }.map { |value| id(value) }.join
      lines = [["loop", [start.code.path, start.code.first_lineno, ask(start.receiver, :class)], name,
                library?(frame || start) ? owner : "", is_idle ? 1 : 0, task]]
      lines << ["queue", id(queue), ::IO === queue ? -1 : queue.size, ::Queue === queue ? 1 : 0] if frame
      lines
    end

    def values_of(frame, only = nil)
      names = frame.variables.local_variables
      (only ? names & [only.to_sym] : names).map { |name| frame.variables.local_variable_get(name) }
    end

    # If the frame's code goes round and takes items from a queue: it, the queue and the item's name.
    def queue_of(frame)
      return if core?(frame)
      listing = frame.code.disasm
      repeats = listing.include?("mid:loop,") ||
                listing.scan(/^(\d+) (?:jump|branch\w+) +(\d+)/).any? { |from, to| to.to_i < from.to_i }
      # A listing includes its blocks, but those of a frame that starts threads are run by others.
      return if !repeats || listing.match?(/Thread\b(.*\n){1,8}.*mid:(new|start|fork),.*block in/)
      listing.scan(TAKE) do |local, *attributes, item|
        queue = local ? values_of(frame, local)[0] : ask(frame.receiver, :instance_variable_get, "@#{attributes.join}")
        # What it puts back was borrowed, as a connection is.
        next if item && listing.match?(/getlocal\S*\s+#{item}@.*\n.*mid:(push|<<|enq),/) && ::Queue === queue
        return [frame, queue, item] if ::Queue === queue || ::Array === queue || ::IO === queue
      end
      nil
    end

    # A plain list cannot be waited on, so its loop waits on a condition instead.
    def takes_work?(frames, wait, loop, queue)
      return frames[0].receiver.equal?(queue) unless ::Array === queue
      place = frames.find { |frame| !core?(frame) }.place
      wait && wait[0] != "lock" && place.path == loop.place.path &&
        place.base_label == loop.place.base_label && (wait[0] == "condition" || queue.empty?)
    end
  end
  self
end
