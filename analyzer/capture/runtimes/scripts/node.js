// Describes the thread that it runs on, and its chains of suspended async functions. See answer.h
// for the lines, and node.c for the calls. All that it changes is the copy.
globalThis.poolwatch = (() => {
    const promises = [], tasks = [];
    const line = (...fields) => fields.map(field => `${field}`.split('\t').join(' ').split('\n').join(' ')).join('\t');

    function frames(isWanted) {
        const holder = {};
        Error.stackTraceLimit = 200;
        Error.prepareStackTrace = (error, sites) => sites;
        Error.captureStackTrace(holder);
        // This script's own frames have no file, like those of the built-in functions.
        return holder.stack.filter(site => site.getFileName() && isWanted(site)).map(site => {
            const url = site.getFileName(), file = url.startsWith('file://') ? decodeURI(url.slice(7)) : url;
            const isLibrary = !file.startsWith('/') || file.includes('/node_modules/') || file.startsWith('/usr/share/nodejs/');
            return {name: site.getFunctionName() || '<anonymous>', file, line: site.getLineNumber(), isLibrary};
        });
    }

    const describe = stack => stack.map(frame => line('frame', frame.name, frame.file, frame.line, +frame.isLibrary));

    // V8 ends a stack with the async functions that wait for the running callback's result. So a
    // callback whose result would settle a task's promise, and never does, sees that task's stack.
    const thenable = {
        get then() {
            const task = {number: promises.length - 1, stack: []};
            tasks.push(task);
            return (resolve, reject) => {
                Object.assign(task, {resolve, reject});
                Promise.resolve().then(() => new Promise(() => task.stack = frames(site => site.isAsync()))).then(resolve, reject);
            };
        },
    };

    function runCallbacks() {
        try {
            process._tickCallback();
        } catch {} // a task that is made to fail may throw anything
    }

    const isFurtherOn = (group, other) => group.stack.some(frame => other.stack.some(
        earlier => earlier.name === frame.name && earlier.file === frame.file && earlier.line < frame.line));

    // Ends the waits of a group's tasks, so that they give back what they hold. A task that this
    // lets go on was waiting for it. A parent that awaits its child goes on too, so a resource is
    // known only once the holder is further on in a function that the waiter is in.
    function release(group, released, resources) {
        for (const [i, task] of group.tasks.entries()) {
            if (task.hasEnded)
                continue;
            task.hasEnded = true;
            // Its own code may settle the promise again, which V8 takes for granted never happens.
            // That is harmless if the result is 0, as V8 then reads it as "no callbacks".
            (i % 2 ? task.resolve : task.reject)(0);
            runCallbacks();
            for (const {waiters, value} of released.splice(0)) {
                if (!waiters.awaits && (group.holds || isFurtherOn(group, waiters))) {
                    const type = value && value.constructor && value.constructor.name;
                    const isPlain = !type || type in globalThis;
                    waiters.awaits = group.holds || {id: waiters.key, name: isPlain ? waiters.stack[0].name : type};
                    resources.push(waiters.awaits);
                }
                group.holds = group.holds || waiters.awaits;
            }
        }
    }

    function findResources(groups) {
        const released = [], resources = [];
        for (const waiters of groups) {
            waiters.behind = groups.filter(other => isFurtherOn(waiters, other)).length;
            for (const task of waiters.tasks) {
                promises[task.number].then(value => {
                    if (!task.hasEnded)
                        released.push({waiters, value});
                    task.hasEnded = true;
                }, () => task.hasEnded = true);
            }
        }
        // The furthest on go first, since a waiter that has been made to fail can show nothing.
        for (const group of [...groups].sort((a, b) => b.behind - a.behind))
            if (group.behind || (resources.length && !group.awaits))
                release(group, released, resources);
    }

    function describeCoroutines() {
        process.on('unhandledRejection', () => {}).on('uncaughtException', () => {});
        globalThis.setImmediate = process.nextTick;
        runCallbacks();
        const byStack = new Map();
        for (const task of tasks.filter(task => task.stack.length)) {
            const key = describe(task.stack).join('\n');
            byStack.set(key, byStack.get(key) || {key, stack: task.stack, tasks: []}).get(key).tasks.push(task);
        }
        const groups = [...byStack.values()];
        findResources(groups);
        return groups.flatMap(({key, tasks, awaits, holds}) => [
            line('coroutines', ...tasks.map(task => task.number)), key,
            awaits ? line('waits', 'permit', awaits.id, awaits.name) : line('waits', 'result'),
            holds ? line('holds', holds.id) : '',
        ]).join('\n');
    }

    return {promises, thenable, describeCoroutines, describeThread: () => describe(frames(() => true)).join('\n')};
})();
