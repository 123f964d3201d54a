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
      lines.concat(held_by(frames).map { |held| ["holds", held] })
      lines.concat(loop_of(frames, wait)) unless ::Thread.current == ::Thread.main
      lines.map { |fields| fields.map { |field| field.to_s.b.tr("\t\n\0", " ") }.join("\t") }.join("\n")
    end

    # An object of the host's may have redefined any method, or have none.
    def ask(object, method, *arguments) = ::Kernel.instance_method(method).bind_call(object, *arguments)
    def id(object) = ask(object, :to_s)[/0x\h+(?=>\z)/]
    def parts_of(object) = ask(object, :instance_variables).map { |name| ask(object, :instance_variable_get, name) }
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
      user = frames[calls.size]
      return [kind, id(call.receiver), ask(call.receiver, :class)] unless kind == "condition" && user && library?(user)
      [kind, "in #{id(user.receiver)}", ask(user.receiver, :class)]
    end

    # A library object that the user's code has called, and that has called back, may have lent it
    # something. Others then wait in that object, or in a part of it.
    def held_by(frames)
      lenders = frames.drop_while { |frame| library?(frame) }.each_cons(2).filter_map do |called, user|
        called.receiver if library?(called) && !core?(called) && !library?(user)
      end
      locks = frames.map(&:receiver).select { |object| holds?(object) }
      [::Thread.current, *locks].map { |object| id(object) } +
        lenders.flat_map { |lender| [lender] + parts_of(lender) }.map { |object| "in #{id(object)}" }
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
      name = ::Thread.current.name&.sub(/\W*\d+\z/, "") || (frame || start).place.base_label
      is_idle = frame ? takes_work?(frames, wait, frame, queue) : frames.all? { |each| library?(each) }
      employer, queue = frame && ::Queue === queue && employer_of(frame) || [nil, queue]
      task = outer.flat_map { |each| values_of(each, item) }.map { |value| id(value) }.join
      lines = [["loop", [start.code.path, start.code.first_lineno, ask(start.receiver, :class)], name,
                library?(frame || start) ? ask(employer || (frame || start).receiver, :class) : "", is_idle ? 1 : 0, task]]
      lines << ["queue", id(employer || queue), ::IO === queue ? -1 : queue.size, employer || ::Queue === queue ? 1 : 0] if frame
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

    # A worker may take only what it is handed, by an object that lists its workers and keeps the
    # real queue. If so: that object, and the list that its methods take from.
    def employer_of(frame)
      lists = ->(object) { parts_of(object).grep(::Array) }
      is_worker = ->(entry) { ask(frame.receiver, :class) === entry }
      employer = (values_of(frame) + parts_of(frame.receiver)).find { |object| lists[object].any? { |list| list.any?(is_worker) } }
      return if !employer || ask(frame.receiver, :class) == ::Object
      type = ask(employer, :class)
      methods = (type.instance_methods + type.private_instance_methods) - (::Object.instance_methods + ::Object.private_instance_methods)
      listing = methods.filter_map { |name| ::RubyVM::InstructionSequence.of(type.instance_method(name))&.disasm }.join
      queues = listing.scan(TAKE).filter_map { |_, name| name && ask(employer, :instance_variable_get, "@#{name}") }
      # Its list of idle workers is empty too when all are busy, but then it is never the longer.
      queue = queues.grep(::Array).reject { |list| list.flatten(1).any?(is_worker) }.max_by(&:size)
      [employer, queue] if queue
    end

    # A plain list cannot be waited on, so its loop waits on a condition instead. A library's loop
    # may wait for events as well as for its queue.
    def takes_work?(frames, wait, loop, queue)
      return true if frames[0].receiver.equal?(queue)
      place = frames.find { |frame| !core?(frame) }.place
      return false unless place.path == loop.place.path && place.base_label == loop.place.base_label
      library?(loop) && !wait || ::Array === queue && wait&.first == "condition"
    end
  end
  self
end
